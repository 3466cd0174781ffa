/* Programs that were built against an older or a newer heddle.h, whose structs are shorter or longer. */
#include "rig.h"

TEST(older_options_are_not_read_past_their_size) {
  Rig rig = rig_open();
  heddle_op op;
  const heddle_send_options older = {.size = offsetof(heddle_send_options, flags), .flags = UINT64_MAX};
  OK(heddle_send(rig.near, 1, NULL, 0, &older, &op));
  DONE(&op);
  rig_close(&rig);
}

TEST(newer_options_are_taken_unless_they_ask_for_something_new) {
  Rig rig = rig_open();
  heddle_op op;
  struct {
    heddle_options known;
    uint64_t added;
  } newer = {.known = {.size = sizeof newer, .timeout_ns = MILLISECOND}};
  OK(heddle_recv(rig.far, 1, HEDDLE_MASK_EXACT, NULL, 0, &newer.known, &op));
  FAILS(heddle_op_finish(&op, NULL), TIMED_OUT, "its timeout, 1 ms");
  newer.added = 1;
  FAILS(heddle_recv(rig.far, 1, HEDDLE_MASK_EXACT, NULL, 0, &newer.known, &op), INVALID_ARGUMENT, "at byte 16");

  const heddle_key key = {{0}};
  heddle_region* region;
  const heddle_send_options send = {.size = sizeof send, .flags = 2};
  const heddle_put_options put = {.size = sizeof put, .flags = 4};
  const heddle_region_options expose = {.size = sizeof expose, .flags = 8};
  FAILS(heddle_send(rig.near, 1, NULL, 0, &send, &op), INVALID_ARGUMENT, "flags has 0x2");
  FAILS(heddle_put(rig.near, NULL, 0, &key, 0, &put, &op), INVALID_ARGUMENT, "flags has 0x4");
  FAILS(heddle_region_create(rig.worker, NULL, 0, HEDDLE_RIGHTS_READ, &expose, &region), INVALID_ARGUMENT, "0x8");
  rig_close(&rig);
}

TEST(results_fill_an_older_struct_no_further_and_zero_the_rest_of_a_newer) {
  Rig rig = rig_open();
  heddle_op op;
  OK(heddle_send(rig.near, 1, "abc", 3, NULL, &op));
  DONE(&op);
  heddle_counters older = {.size = offsetof(heddle_counters, bytes_sent), .bytes_sent = 99};
  OK(heddle_endpoint_counters(rig.near, &older));
  CHECK(older.size == offsetof(heddle_counters, bytes_sent) && older.messages_sent == 1 && older.bytes_sent == 99);

  struct {
    heddle_counters known;
    uint64_t added;
  } newer = {.known = {.size = sizeof newer}, .added = 99};
  OK(heddle_endpoint_counters(rig.near, &newer.known));
  CHECK(newer.known.size == sizeof newer.known && newer.known.bytes_sent == 3 && newer.added == 0);
  rig_close(&rig);
}

TEST(a_size_that_was_never_set_is_refused) {
  Rig rig = rig_open();
  const size_t sizes[] = {0, 12, 4104, SIZE_MAX - 7};
  for (size_t index = 0; index < COUNT(sizes); ++index) {
    const heddle_options options = {.size = sizes[index]};
    heddle_counters counters = {.size = sizes[index]};
    FAILS(heddle_endpoint_flush(rig.near, &options, NULL), INVALID_ARGUMENT, "options->size is");
    FAILS(heddle_endpoint_counters(rig.near, &counters), INVALID_ARGUMENT, "counters->size is");
  }
  rig_close(&rig);
}
