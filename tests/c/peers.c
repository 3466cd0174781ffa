/* A peer handle, which dials when it is used. */
#include "rig.h"

static heddle_endpoint* accept_next(const Rig* rig) {
  heddle_op op;
  OK(heddle_listener_accept(rig->listener, NULL, &op));
  return DONE(&op).endpoint;
}

static void count_message(void* user, heddle_message* message) {
  *(size_t*)user += heddle_message_header_length(message) + heddle_message_length(message);
  heddle_message_release(message);
}

TEST(a_peer_dials_at_first_use_and_again_after_a_loss) {
  Rig rig = rig_open();
  const heddle_peer_options options = {.size = sizeof options, .greeting = "hi", .greeting_length = 2};
  heddle_peer* peer;
  heddle_endpoint* near;
  heddle_op op;
  size_t seen = 0;
  char answer[4] = {0};
  OK(heddle_worker_set_handler(rig.worker, 3, count_message, &seen));
  OK(heddle_peer_create(rig.worker, heddle_listener_address(rig.listener), &options, &peer));
  CHECK_TEXT(heddle_peer_address(peer), heddle_listener_address(rig.listener));
  OK(heddle_peer_endpoint(peer, &near));
  CHECK(near == NULL);

  OK(heddle_peer_send(peer, 1, "ask", 3, NULL, NULL));
  OK(heddle_peer_send_active(peer, 3, "head", 4, "payload", 7, NULL, NULL));
  OK(heddle_peer_recv(peer, 2, HEDDLE_MASK_EXACT, answer, sizeof answer, NULL, &op));
  heddle_endpoint* far = accept_next(&rig);
  CHECK_TEXT(info_of(far).greeting, "hi");
  OK(heddle_send(far, 2, "yes", 4, NULL, NULL));
  CHECK_EQUAL(DONE(&op).length, 4);
  CHECK_TEXT(answer, "yes");
  TURN_UNTIL(rig.worker, seen == 11);
  OK(heddle_peer_flush(peer, NULL, &op));
  DONE(&op);
  OK(heddle_peer_last_failure(peer));

  OK(heddle_peer_endpoint(peer, &near));
  OK(heddle_endpoint_abort(near));
  TURN_UNTIL(rig.worker, heddle_peer_last_failure(peer) != HEDDLE_CODE_OK);
  FAILS(heddle_peer_last_failure(peer), ABORTED, "abort");
  OK(heddle_peer_connect(peer, NULL, &op));
  heddle_endpoint* again = DONE(&op).endpoint;
  CHECK(again != NULL && again != near);
  OK(heddle_peer_close(peer, NULL, &op));
  DONE(&op);
  FAILS(heddle_peer_send(peer, 1, NULL, 0, NULL, NULL), CLOSED, "has been closed");
  heddle_endpoint_release(again);
  heddle_endpoint_release(near);
  heddle_endpoint_release(far);
  heddle_peer_destroy(peer);
  rig_close(&rig);
}

TEST(a_peer_takes_its_options_and_outlives_its_worker) {
  Rig rig = rig_open();
  const heddle_peer_options backwards = {.size = sizeof backwards, .first_backoff_ns = 2, .max_backoff_ns = 1};
  const heddle_peer_options narrow = {.size = sizeof narrow, .queue_limit = 1};
  heddle_peer* peer;
  heddle_op op;
  FAILS(heddle_peer_create(rig.worker, "127.0.0.1:1", &backwards, &peer), INVALID_ARGUMENT, "first_backoff");
  OK(heddle_peer_create(rig.worker, "no port", &narrow, &peer));
  OK(heddle_peer_connect(peer, NULL, &op));
  FAILS(heddle_peer_send(peer, 1, NULL, 0, NULL, NULL), FULL, "queue_limit");
  FAILS(heddle_op_finish(&op, NULL), INVALID_ARGUMENT, "is not an address");
  heddle_worker_destroy(rig.worker);
  rig.worker = NULL;
  FAILS(heddle_peer_connect(peer, NULL, &op), CANCELLED, "the worker was destroyed");
  heddle_peer_destroy(peer);
  rig_close(&rig);
}
