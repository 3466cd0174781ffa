/* Active messages. */
#include <stdlib.h>

#include "rig.h"

static void keep_message(void* user, heddle_message* message) {
  heddle_message** kept = (heddle_message**)user;
  CHECK(*kept == NULL);
  *kept = message;
}

static void answer_with_payload(void* user, heddle_message* message) {
  heddle_endpoint* sender;
  OK(heddle_message_sender(message, &sender));
  CHECK(sender == user);
  CHECK_EQUAL(heddle_message_sender_id(message), heddle_endpoint_get_id(sender));
  CHECK_EQUAL(heddle_message_handler(message), 65535);
  CHECK_EQUAL(heddle_message_header_length(message), 5);
  CHECK_TEXT(heddle_message_header(message), "head");
  OK(heddle_send_active(sender, 2, heddle_message_payload(message), heddle_message_length(message), NULL, 0, NULL,
                        NULL));
  heddle_endpoint_release(sender);
  heddle_message_release(message);
}

TEST(a_handler_sees_a_short_message_whole_and_can_answer) {
  Rig rig = rig_open();
  heddle_message* answer = NULL;
  OK(heddle_worker_set_handler(rig.worker, 65535, answer_with_payload, rig.far));
  OK(heddle_worker_set_handler(rig.worker, 2, keep_message, (void*)&answer));
  OK(heddle_send_active(rig.near, 65535, "head", 5, "payload", 8, NULL, NULL));
  TURN_UNTIL(rig.worker, answer != NULL);
  CHECK(heddle_message_payload(answer) != NULL && heddle_message_length(answer) == 0);
  rig_close(&rig);
  CHECK_EQUAL(heddle_message_header_length(answer), 8);
  CHECK_TEXT(heddle_message_header(answer), "payload");
  heddle_message_release(answer);
}

TEST(a_long_payload_is_taken_later_and_once) {
  Rig rig = rig_open();
  heddle_message* message = NULL;
  unsigned char* data = pattern(LARGE, 1);
  unsigned char* buffer = pattern(LARGE, 2);
  heddle_op send;
  heddle_op receive;
  heddle_op again;
  OK(heddle_worker_set_handler(rig.worker, 9, keep_message, (void*)&message));
  OK(heddle_send_active(rig.near, 9, NULL, 0, data, LARGE, NULL, &send));
  TURN_UNTIL(rig.worker, message != NULL);
  CHECK(heddle_message_payload(message) == NULL);
  CHECK_EQUAL(heddle_message_length(message), LARGE);
  PENDING(heddle_op_status(&send));
  OK(heddle_message_recv(message, buffer, LARGE, NULL, &receive));
  FAILS(heddle_message_recv(message, buffer, LARGE, NULL, &again), INVALID_ARGUMENT, "already taken");
  heddle_message_release(message);
  CHECK_EQUAL(DONE(&receive).tag, 9);
  DONE(&send);
  CHECK(has_pattern(buffer, LARGE, 1));
  free(data);
  free(buffer);
  rig_close(&rig);
}

TEST(refusing_or_releasing_a_long_payload_fails_its_send) {
  Rig rig = rig_open();
  unsigned char* data = pattern(LARGE, 1);
  for (int is_kept = 0; is_kept < 2; ++is_kept) {
    heddle_message* message = NULL;
    heddle_op send;
    OK(heddle_worker_set_handler(rig.worker, 9, keep_message, (void*)&message));
    OK(heddle_send_active(rig.near, 9, NULL, 0, data, LARGE, NULL, &send));
    TURN_UNTIL(rig.worker, message != NULL);
    is_kept ? OK(heddle_message_refuse(message)) : heddle_message_release(message);
    FAILS(heddle_op_finish(&send, NULL), REFUSED, "refused a payload");
    if (is_kept) heddle_message_release(message);
  }
  free(data);
  rig_close(&rig);
}

TEST(the_default_handler_takes_what_a_removed_one_would_and_lists_work) {
  Rig rig = rig_open();
  heddle_message* removed = NULL;
  heddle_message* message = NULL;
  heddle_op op;
  char header[HEDDLE_MAX_HEADER + 1] = "header";
  OK(heddle_worker_set_handler(rig.worker, 9, keep_message, (void*)&removed));
  OK(heddle_worker_set_handler(rig.worker, 9, NULL, NULL));
  OK(heddle_worker_set_default_handler(rig.worker, keep_message, (void*)&message));
  const struct iovec out[] = {{"ab", 2}, {"cde", 4}};
  FAILS(heddle_send_activev(rig.near, 9, header, sizeof header, out, 2, NULL, &op), INVALID_ARGUMENT, "limit is 192");
  OK(heddle_send_activev(rig.near, 9, header, HEDDLE_MAX_HEADER, out, 2, NULL, NULL));
  TURN_UNTIL(rig.worker, message != NULL || removed != NULL);
  CHECK(removed == NULL);
  CHECK_TEXT(heddle_message_header(message), "header");

  char head[4] = "";
  char rest[3];
  const struct iovec in[] = {{head, 3}, {rest, 3}};
  OK(heddle_message_recvv(message, in, 2, NULL, &op));
  CHECK_EQUAL(DONE(&op).length, 6);
  CHECK_TEXT(head, "abc");
  CHECK_TEXT(rest, "de");
  heddle_message_release(message);
  rig_close(&rig);
}
