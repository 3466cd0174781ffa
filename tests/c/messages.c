/* Tagged messages. */
#include <stdlib.h>

#include "rig.h"

TEST(messages_of_every_size_arrive_whole_and_are_counted) {
  Rig rig = rig_open();
  const size_t sizes[] = {0, 8, 5000, LARGE + 1};
  size_t total = 0;
  for (unsigned index = 0; index < COUNT(sizes); ++index) {
    const size_t size = sizes[index];
    unsigned char* data = pattern(size, index);
    unsigned char* buffer = pattern(size + 3, 100);
    heddle_op send;
    heddle_op receive;
    OK(heddle_send(rig.near, UINT64_MAX - index, data, size, NULL, &send));
    OK(heddle_recv(rig.far, UINT64_MAX - index, HEDDLE_MASK_EXACT, buffer, size + 3, NULL, &receive));
    const heddle_outcome got = DONE(&receive);
    DONE(&send);
    CHECK_EQUAL(got.tag, UINT64_MAX - index);
    CHECK_EQUAL(got.length, size);
    CHECK_EQUAL(got.sender, heddle_endpoint_get_id(rig.far));
    CHECK(got.endpoint == NULL && got.value == 0 && got.message == NULL && got.spare[0] == 0);
    CHECK(has_pattern(buffer, size, index));
    total += size;
    free(data);
    free(buffer);
  }
  CHECK_EQUAL(counters_of(rig.near).messages_sent, COUNT(sizes));
  CHECK_EQUAL(counters_of(rig.near).bytes_sent, total);
  CHECK_EQUAL(counters_of(rig.near).messages_received, 0);
  CHECK_EQUAL(counters_of(rig.far).messages_received, COUNT(sizes));
  CHECK_EQUAL(counters_of(rig.far).bytes_received, total);
  rig_close(&rig);
}

TEST(masks_select_and_probes_take_nothing) {
  Rig rig = rig_open();
  heddle_op op;
  char buffer[8];
  OK(heddle_send(rig.near, 0x1a, "one", 4, NULL, NULL));
  OK(heddle_send(rig.near, 0x2b, "second", 7, NULL, NULL));
  OK(heddle_probe(rig.far, 0x20, 0xf0, NULL, &op));
  CHECK_EQUAL(DONE(&op).length, 7);
  CHECK(counters_of(rig.far).unexpected_bytes >= 11);
  OK(heddle_worker_probe(rig.worker, 0x0b, 0x0f, NULL, &op));
  OK(heddle_op_status(&op));
  CHECK_EQUAL(DONE(&op).tag, 0x2b);
  OK(heddle_probe(rig.near, 0, HEDDLE_MASK_ANY, NULL, &op));
  PENDING(heddle_op_status(&op));
  heddle_op_release(&op);

  OK(heddle_worker_recv(rig.worker, 0x20, 0xf0, buffer, sizeof buffer, NULL, &op));
  CHECK_EQUAL(DONE(&op).sender, heddle_endpoint_get_id(rig.far));
  CHECK_TEXT(buffer, "second");
  OK(heddle_recv(rig.far, 99, HEDDLE_MASK_ANY, buffer, sizeof buffer, NULL, &op));
  CHECK_EQUAL(DONE(&op).tag, 0x1a);
  CHECK_TEXT(buffer, "one");
  rig_close(&rig);
}

TEST(an_immediate_of_32_bits_reaches_a_receive_and_a_claim) {
  Rig rig = rig_open();
  heddle_op op;
  heddle_send_options options = {.size = sizeof options, .immediate = UINT32_MAX};
  for (int index = 0; index < 2; ++index) OK(heddle_send(rig.near, 1, NULL, 0, &options, NULL));
  OK(heddle_recv(rig.far, 1, HEDDLE_MASK_EXACT, NULL, 0, NULL, &op));
  CHECK_EQUAL(DONE(&op).immediate, UINT32_MAX);
  OK(heddle_claim(rig.far, 1, HEDDLE_MASK_EXACT, NULL, &op));
  const heddle_outcome claimed = DONE(&op);
  CHECK_EQUAL(claimed.immediate, UINT32_MAX);
  heddle_message_release(claimed.message);
  ++options.immediate;
  FAILS(heddle_send(rig.near, 1, NULL, 0, &options, &op), INVALID_ARGUMENT, "more than 32 bits");
  rig_close(&rig);
}

TEST(lists_stand_for_their_concatenation_however_long) {
  Rig rig = rig_open();
  heddle_op op;
  unsigned char* data = pattern(300, 1);
  struct iovec out[101] = {{NULL, 0}};
  for (size_t index = 0; index < 100; ++index) out[index + 1] = (struct iovec){data + 3 * index, 3};
  for (int from_any = 0; from_any < 2; ++from_any) {
    unsigned char head[7] = {0};
    unsigned char rest[293] = {0};
    struct iovec in[] = {{head, sizeof head}, {rest, sizeof rest}};
    OK(heddle_sendv(rig.near, 5, out, COUNT(out), NULL, NULL));
    OK(from_any ? heddle_worker_recvv(rig.worker, 5, HEDDLE_MASK_EXACT, in, 2, NULL, &op)
                : heddle_recvv(rig.far, 5, HEDDLE_MASK_EXACT, in, 2, NULL, &op));
    memset(in, 0, sizeof in);
    CHECK_EQUAL(DONE(&op).length, 300);
    CHECK(memcmp(head, data, sizeof head) == 0 && memcmp(rest, data + sizeof head, sizeof rest) == 0);
  }
  FAILS(heddle_sendv(rig.near, 5, out, HEDDLE_MAX_PIECES + 1, NULL, &op), INVALID_ARGUMENT, "the limit is 1048576");
  free(data);
  rig_close(&rig);
}

TEST(truncation_tells_the_full_length_whether_the_message_came_early_or_late) {
  Rig rig = rig_open();
  for (int is_early = 0; is_early < 2; ++is_early) {
    char buffer[] = "....";
    heddle_op op;
    heddle_outcome outcome;
    OK(heddle_send(rig.near, 3, "abcdef", 6, NULL, NULL));
    if (is_early) {
      OK(heddle_probe(rig.far, 3, HEDDLE_MASK_EXACT, NULL, &op));
      DONE(&op);
    }
    OK(heddle_recv(rig.far, 3, HEDDLE_MASK_EXACT, buffer, 2, NULL, &op));
    FAILS(heddle_op_finish(&op, &outcome), TRUNCATED, "6 bytes");
    CHECK_EQUAL(outcome.code, HEDDLE_CODE_TRUNCATED);
    CHECK_EQUAL(outcome.length, 6);
    CHECK_EQUAL(outcome.tag, 3);
    CHECK_TEXT(buffer, "ab..");
  }
  rig_close(&rig);
}

TEST(every_kind_of_receive_times_out_and_its_endpoint_carries_on) {
  Rig rig = rig_open();
  const heddle_options brief = {.size = sizeof brief, .timeout_ns = MILLISECOND};
  heddle_op ops[7];
  OK(heddle_recv(rig.far, 1, HEDDLE_MASK_EXACT, NULL, 0, &brief, &ops[0]));
  OK(heddle_recvv(rig.far, 1, HEDDLE_MASK_EXACT, NULL, 0, &brief, &ops[1]));
  OK(heddle_probe(rig.far, 1, HEDDLE_MASK_EXACT, &brief, &ops[2]));
  OK(heddle_worker_recv(rig.worker, 1, HEDDLE_MASK_EXACT, NULL, 0, &brief, &ops[3]));
  OK(heddle_worker_recvv(rig.worker, 1, HEDDLE_MASK_EXACT, NULL, 0, &brief, &ops[4]));
  OK(heddle_worker_probe(rig.worker, 1, HEDDLE_MASK_EXACT, &brief, &ops[5]));
  OK(heddle_endpoint_closed(rig.far, &brief, &ops[6]));
  for (size_t index = 0; index < COUNT(ops); ++index) {
    heddle_outcome outcome;
    FAILS(heddle_op_finish(&ops[index], &outcome), TIMED_OUT, "its timeout, 1 ms");
    CHECK_EQUAL(outcome.sender, 0);
  }
  heddle_counters counters = {.size = sizeof counters};
  OK(heddle_worker_counters(rig.worker, &counters));
  CHECK_EQUAL(counters.timeouts, COUNT(ops));

  const heddle_options endless = {.size = sizeof endless, .timeout_ns = UINT64_MAX};
  OK(heddle_recv(rig.far, 1, HEDDLE_MASK_EXACT, NULL, 0, &endless, &ops[0]));
  PENDING(heddle_op_wait_for(&ops[0], 15 * MILLISECOND));
  OK(heddle_send(rig.near, 1, NULL, 0, NULL, NULL));
  DONE(&ops[0]);
  rig_close(&rig);
}

TEST(a_send_that_nobody_receives_times_out) {
  Rig rig = rig_open();
  unsigned char* data = pattern(LARGE, 0);
  const heddle_send_options brief = {.size = sizeof brief, .timeout_ns = MILLISECOND};
  heddle_op op;
  OK(heddle_send(rig.near, 1, data, LARGE, &brief, &op));
  FAILS(heddle_op_finish(&op, NULL), TIMED_OUT, "its timeout, 1 ms");
  free(data);
  rig_close(&rig);
}

TEST(a_full_backlog_refuses_the_post_until_it_is_writable) {
  Rig rig = rig_with("protocol.backlog", "2");
  unsigned char* data = pattern(LARGE, 0);
  heddle_op sends[3];
  heddle_op op;
  OK(heddle_send(rig.near, 1, data, LARGE, NULL, &sends[0]));
  OK(heddle_send(rig.near, 1, data, LARGE, NULL, &sends[1]));
  FAILS(heddle_send(rig.near, 1, data, LARGE, NULL, &sends[2]), FULL, "protocol.backlog");
  FAILS(heddle_op_status(&sends[2]), INVALID_ARGUMENT, "empty");
  CHECK_EQUAL(counters_of(rig.near).full, 1);
  CHECK_EQUAL(counters_of(rig.near).backlog, 2);
  OK(heddle_endpoint_writable(rig.near, NULL, &sends[2]));
  PENDING(heddle_op_status(&sends[2]));

  unsigned char* buffer = pattern(LARGE, 1);
  for (int index = 0; index < 2; ++index) {
    OK(heddle_recv(rig.far, 1, HEDDLE_MASK_EXACT, buffer, LARGE, NULL, &op));
    DONE(&op);
  }
  for (size_t index = 0; index < COUNT(sends); ++index) DONE(&sends[index]);
  free(data);
  free(buffer);
  rig_close(&rig);
}

TEST(a_claim_takes_its_message_before_there_is_a_buffer) {
  Rig rig = rig_open();
  const heddle_tag tag = UINT64_C(1) << 40;
  unsigned char* sent = pattern(LARGE, 1);
  unsigned char* room = pattern(LARGE, 2);
  heddle_outcome again;
  heddle_op later;
  heddle_op op;
  Calls claimed = {0};
  OK(heddle_send(rig.near, tag, sent, LARGE, NULL, NULL));
  OK(heddle_claim(rig.far, 0, HEDDLE_MASK_ANY, NULL, &op));
  OK(heddle_op_wait(&op));
  OK(heddle_op_outcome(&op, &again));
  heddle_message* message = again.message;
  CHECK(again.tag == tag && again.length == LARGE && again.sender == heddle_endpoint_get_id(rig.far));
  CHECK(DONE(&op).message == NULL);
  CHECK_EQUAL(heddle_message_tag(message), tag);

  OK(heddle_worker_claim(rig.worker, 0, HEDDLE_MASK_ANY, NULL, &later));
  OK(heddle_op_then(&later, note_call, &claimed));
  OK(heddle_message_recv(message, room, LARGE, NULL, &op));
  heddle_message_release(message);
  CHECK_EQUAL(DONE(&op).tag, tag);
  CHECK(has_pattern(room, LARGE, 1) && claimed.count == 0);
  OK(heddle_send(rig.near, 5, "abc", 4, NULL, NULL));
  TURN_UNTIL(rig.worker, claimed.count == 1);
  CHECK_TEXT(heddle_message_payload(claimed.outcome.message), "abc");
  heddle_message_release(claimed.outcome.message);
  rig_close(&rig);
  free(sent);
  free(room);
}
