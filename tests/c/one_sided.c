/* Regions, keys, puts, gets and atomics. */
#include <stdlib.h>

#include "rig.h"

/* A rig whose far side offers memory to its near side. */
typedef struct Arena {
  Rig rig;
  unsigned char* bytes;
  heddle_region* region;
  heddle_key key;
} Arena;

static Arena arena_open(heddle_rights rights, const heddle_region_options* options) {
  Arena arena = {.rig = rig_open(), .bytes = pattern(LARGE, 1)};
  OK(heddle_region_create(arena.rig.worker, arena.bytes, LARGE, rights, options, &arena.region));
  OK(heddle_region_key(arena.region, arena.rig.far, &arena.key));
  return arena;
}

static void arena_close(Arena* arena) {
  heddle_op op;
  OK(heddle_region_revoke(arena->region, NULL, &op));
  DONE(&op);
  FAILS(heddle_region_key(arena->region, arena->rig.far, &arena->key), INVALID_ARGUMENT, "revoked");
  CHECK(heddle_key_length(&arena->key) == 0 && heddle_key_rights(&arena->key) == 0);
  heddle_region_destroy(arena->region);
  free(arena->bytes);
  rig_close(&arena->rig);
}

static void land(heddle_endpoint* endpoint) {
  heddle_op op;
  OK(heddle_endpoint_flush(endpoint, NULL, &op));
  DONE(&op);
}

TEST(a_key_is_sliced_serialized_and_parsed) {
  Arena arena = arena_open(HEDDLE_RIGHTS_WRITE, NULL);
  CHECK(heddle_region_data(arena.region) == arena.bytes);
  CHECK_EQUAL(heddle_region_length(arena.region), LARGE);
  CHECK_EQUAL(heddle_key_length(&arena.key), LARGE);
  CHECK_EQUAL(heddle_key_rights(&arena.key), HEDDLE_RIGHTS_WRITE);
  CHECK(!heddle_key_has_device_atomics(&arena.key));

  unsigned char wire[HEDDLE_KEY_BYTES];
  heddle_key key;
  FAILS(heddle_key_slice(&arena.key, LARGE - 1, 2, &key), ACCESS_DENIED, "cannot slice 2 bytes");
  OK(heddle_key_slice(&arena.key, 100, 10, &arena.key));
  FAILS(heddle_key_serialize(&arena.key, wire, sizeof wire - 1), INVALID_ARGUMENT, "a key needs 44");
  OK(heddle_key_serialize(&arena.key, wire, sizeof wire));
  OK(heddle_key_parse(wire, sizeof wire, &key));
  CHECK_EQUAL(heddle_key_length(&key), 10);
  OK(heddle_put(arena.rig.near, "here", 5, &key, 2, NULL, NULL));
  land(arena.rig.near);
  CHECK_TEXT((char*)arena.bytes + 102, "here");

  OK(heddle_key_serialize(&(heddle_key){{0}}, wire, sizeof wire));
  OK(heddle_key_parse(wire, sizeof wire, &key));
  CHECK(heddle_key_length(&key) == 0 && heddle_key_rights(&key) == 0);

  wire[3] ^= 1;
  FAILS(heddle_key_parse(wire, sizeof wire, &key), INVALID_ARGUMENT, "checksum");
  FAILS(heddle_key_parse(wire, 3, &key), INVALID_ARGUMENT, "3 bytes");
  arena_close(&arena);
}

TEST(puts_and_gets_move_their_bytes_and_are_counted) {
  Arena arena = arena_open(HEDDLE_RIGHTS_READ_WRITE, NULL);
  heddle_endpoint* owner = arena.rig.near;
  unsigned char* buffer = pattern(LARGE - 251, 2);
  heddle_op op;
  OK(heddle_put(owner, buffer, LARGE - 251, &arena.key, 251, NULL, &op));
  DONE(&op);
  land(owner);
  CHECK(has_pattern(arena.bytes, 251, 1) && has_pattern(arena.bytes + 251, LARGE - 251, 2));
  OK(heddle_get(owner, buffer, 1000, &arena.key, 7, NULL, &op));
  DONE(&op);
  CHECK(memcmp(buffer, arena.bytes + 7, 1000) == 0);

  const struct iovec out[] = {{"ab", 2}, {"cde", 4}};
  OK(heddle_putv(owner, out, 2, &arena.key, 20, NULL, NULL));
  land(owner);
  CHECK_TEXT((char*)arena.bytes + 20, "abcde");
  char pieces[3][2] = {"", "", ""};
  const struct iovec in[] = {{pieces[2], 1}, {pieces[0], 1}, {pieces[1], 1}};
  OK(heddle_getv(owner, in, 3, &arena.key, 21, NULL, &op));
  DONE(&op);
  CHECK(pieces[2][0] == 'b' && pieces[0][0] == 'c' && pieces[1][0] == 'd');

  const heddle_counters counters = counters_of(owner);
  CHECK_EQUAL(counters.puts, 3);
  CHECK_EQUAL(counters.bytes_put, LARGE - 251 + 6);
  CHECK_EQUAL(counters.gets, 4);
  CHECK_EQUAL(counters.bytes_got, 1003);
  free(buffer);
  arena_close(&arena);
}

TEST(a_key_for_a_part_starts_there_and_ends_with_a_close) {
  const heddle_region_options options = {.size = sizeof options, .flags = HEDDLE_REGION_KEYS_IN_BAND};
  Arena arena = arena_open(HEDDLE_RIGHTS_READ_WRITE, &options);
  heddle_key part;
  heddle_op op;
  FAILS(heddle_region_key_range(arena.region, arena.rig.far, LARGE, 1, &part), INVALID_ARGUMENT, "reach past");
  OK(heddle_region_key_range(arena.region, arena.rig.far, 100, 4, &part));
  CHECK_EQUAL(heddle_key_length(&part), 4);
  land(arena.rig.far);
  const heddle_put_item put = {"two", 4, &part, 0};
  OK(heddle_put_batch(arena.rig.near, &put, 1, NULL, NULL));
  land(arena.rig.near);
  CHECK_TEXT((char*)arena.bytes + 100, "two");
  OK(heddle_region_close(arena.region, &op));
  DONE(&op);
  arena_close(&arena);
}

TEST(a_batch_reaches_several_regions_and_notifies_even_with_tag_zero) {
  Arena arena = arena_open(HEDDLE_RIGHTS_READ_WRITE, NULL);
  static const char constant[] = "constant";
  heddle_region* other;
  heddle_key other_key;
  heddle_op op;
  OK(heddle_region_create_read_only(arena.rig.worker, constant, sizeof constant, &other));
  OK(heddle_region_key(other, arena.rig.far, &other_key));
  CHECK_EQUAL(heddle_key_rights(&other_key), HEDDLE_RIGHTS_READ);

  const heddle_put_item puts[] = {{"one", 4, &arena.key, 10}, {"two", 4, &arena.key, 5000}};
  const heddle_put_options notify = {.size = sizeof notify, .flags = HEDDLE_PUT_NOTIFY};
  OK(heddle_put_batch(arena.rig.near, puts, 2, &notify, NULL));
  OK(heddle_recv(arena.rig.far, 0, HEDDLE_MASK_EXACT, NULL, 0, NULL, &op));
  DONE(&op);
  CHECK_TEXT((char*)arena.bytes + 10, "one");
  CHECK_TEXT((char*)arena.bytes + 5000, "two");

  char first[4];
  char second[6];
  const heddle_get_item gets[] = {{first, 4, &arena.key, 5000}, {second, 6, &other_key, 3}};
  OK(heddle_get_batch(arena.rig.near, gets, 2, NULL, &op));
  DONE(&op);
  CHECK_TEXT(first, "two");
  CHECK_TEXT(second, "stant");
  heddle_region_destroy(other);
  arena_close(&arena);
}

TEST(a_put_notifies_with_its_tag) {
  Arena arena = arena_open(HEDDLE_RIGHTS_WRITE, NULL);
  heddle_op op;
  heddle_put_options options = {.size = sizeof options, .notify = 77};
  FAILS(heddle_put(arena.rig.near, "news", 5, &arena.key, 0, &options, &op), INVALID_ARGUMENT, "HEDDLE_PUT_NOTIFY");
  land(arena.rig.near);
  options.flags = HEDDLE_PUT_NOTIFY;
  OK(heddle_put(arena.rig.near, "news", 5, &arena.key, 0, &options, NULL));
  OK(heddle_recv(arena.rig.far, 0, HEDDLE_MASK_ANY, NULL, 0, NULL, &op));
  CHECK_EQUAL(DONE(&op).tag, 77);
  CHECK_TEXT((char*)arena.bytes, "news");
  arena_close(&arena);
}

TEST(what_a_key_lacks_fails_the_post_and_the_messages_that_depend_on_it) {
  Arena arena = arena_open(HEDDLE_RIGHTS_READ, NULL);
  heddle_endpoint* owner = arena.rig.near;
  const heddle_send_options after_prior = {.size = sizeof after_prior, .flags = HEDDLE_SEND_AFTER_PRIOR};
  const heddle_key nothing = {{0}};
  char buffer[2];
  heddle_op op;
  FAILS(heddle_put(owner, "x", 1, &arena.key, 0, NULL, &op), ACCESS_DENIED, "heddle_put: ");
  FAILS(heddle_get(owner, buffer, 2, &arena.key, LARGE - 1, NULL, &op), ACCESS_DENIED, "1048575");
  FAILS(heddle_fetch_add(owner, &arena.key, 0, 1, NULL, &op), ACCESS_DENIED, "heddle_fetch_add: ");
  FAILS(heddle_get(owner, buffer, 2, &nothing, 0, NULL, &op), INVALID_ARGUMENT, "the key is empty");
  CHECK_EQUAL(counters_of(owner).failures, 4);
  FAILS(heddle_send(owner, 1, NULL, 0, &after_prior, &op), PRIOR_FAILED, "heddle_send: ");
  FAILS(heddle_sendv(owner, 1, NULL, 0, &after_prior, &op), PRIOR_FAILED, "heddle_sendv: ");
  FAILS(heddle_send_active(owner, 1, NULL, 0, NULL, 0, &after_prior, &op), PRIOR_FAILED, "heddle_send_active: ");
  land(owner);
  OK(heddle_send(owner, 1, NULL, 0, &after_prior, &op));
  DONE(&op);
  FAILS(heddle_put(owner, NULL, 1, &arena.key, 0, NULL, &op), INVALID_ARGUMENT, "data");
  FAILS(heddle_send(owner, 1, NULL, 0, &after_prior, &op), PRIOR_FAILED, "data");
  land(owner);

  heddle_region* region;
  FAILS(heddle_region_create(arena.rig.worker, buffer, 2, 4, NULL, &region), INVALID_ARGUMENT, "access 4");
  arena_close(&arena);
}

TEST(atomics_yield_the_old_word_on_the_worker_or_the_device) {
  for (int on_device = 0; on_device < 2; ++on_device) {
    const heddle_region_options options = {.size = sizeof options,
                                           .flags = on_device ? HEDDLE_REGION_DEVICE_ATOMICS : 0};
    Arena arena = arena_open(HEDDLE_RIGHTS_READ_WRITE, &options);
    heddle_endpoint* owner = arena.rig.near;
    uint64_t* word = (uint64_t*)arena.bytes + 2;
    Calls swapped = {0};
    heddle_op op;
    CHECK(heddle_key_has_device_atomics(&arena.key) == (on_device && provider_is("verbs")));
    *word = UINT64_C(1) << 40;
    OK(heddle_fetch_add(owner, &arena.key, 16, 5, NULL, &op));
    CHECK_EQUAL(DONE(&op).value, UINT64_C(1) << 40);
    OK(heddle_swap(owner, &arena.key, 16, 20, NULL, &op));
    OK(heddle_op_then(&op, note_call, &swapped));
    TURN_UNTIL(arena.rig.worker, swapped.count == 1);
    CHECK_EQUAL(swapped.outcome.value, (UINT64_C(1) << 40) + 5);
    OK(heddle_compare_swap(owner, &arena.key, 16, 19, 30, NULL, &op));
    CHECK_EQUAL(DONE(&op).value, 20);
    OK(heddle_compare_swap(owner, &arena.key, 16, 20, 40, NULL, &op));
    CHECK_EQUAL(DONE(&op).value, 20);
    CHECK_EQUAL(*word, 40);
    CHECK_EQUAL(counters_of(owner).atomics, 4);
    FAILS(heddle_swap(owner, &arena.key, 17, 1, NULL, &op), INVALID_ARGUMENT, "a multiple of 8");
    arena_close(&arena);
  }
}
