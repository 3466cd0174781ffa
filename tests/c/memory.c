/* Memory that stays registered, and the registration cache. */
#include <stdlib.h>
#include <sys/mman.h>

#include "rig.h"

static heddle_memory_counters memory_counters_of(const heddle_context* context) {
  heddle_memory_counters counters = {.size = sizeof counters};
  OK(heddle_context_memory_counters(context, &counters));
  return counters;
}

static void carry_large(const Rig* rig, const void* from, void* to) {
  heddle_op send;
  heddle_op receive;
  OK(heddle_send(rig->near, 1, from, LARGE, NULL, &send));
  OK(heddle_recv(rig->far, 1, HEDDLE_MASK_EXACT, to, LARGE, NULL, &receive));
  DONE(&receive);
  DONE(&send);
  CHECK(memcmp(from, to, LARGE) == 0);
}

TEST(allocated_memory_of_either_kind_carries_messages_and_outlives_its_context) {
  Rig rig = rig_open();
  const heddle_memory_options shared = {.size = sizeof shared, .kind = HEDDLE_MEMORY_SHARED};
  heddle_memory* from;
  heddle_memory* to;
  OK(heddle_memory_allocate(rig.context, LARGE, NULL, &from));
  OK(heddle_memory_allocate(rig.context, LARGE, &shared, &to));
  CHECK_EQUAL(heddle_memory_length(from), LARGE);
  CHECK_EQUAL((uintptr_t)heddle_memory_data(from) % 4096, 0);
  memset(heddle_memory_data(from), 'x', LARGE);
  carry_large(&rig, heddle_memory_data(from), heddle_memory_data(to));
  rig_close(&rig);
  CHECK(((char*)heddle_memory_data(to))[LARGE - 1] == 'x');
  heddle_memory_destroy(from);
  heddle_memory_destroy(to);
}

TEST(memory_that_cannot_be_had_is_a_status) {
  heddle_context* context = context_with(NULL, NULL);
  heddle_memory_options options = {.size = sizeof options, .kind = HEDDLE_MEMORY_SHARED};
  heddle_memory* memory = (heddle_memory*)context;
  char own[64];
  FAILS(heddle_memory_allocate(context, SIZE_MAX, NULL, &memory), OUT_OF_RESOURCES, "cannot allocate");
  CHECK(memory == NULL);
  FAILS(heddle_memory_register(context, own, sizeof own, &options, &memory), INVALID_ARGUMENT, "shared");
  options.kind = UINT64_C(1) << 32;
  FAILS(heddle_memory_allocate(context, 1, &options, &memory), INVALID_ARGUMENT, "options->kind is 4294967296");
  heddle_context_destroy(context);
}

TEST(a_gpu_is_named_only_with_its_flag_and_for_device_memory) {
  heddle_context* context = context_with(NULL, NULL);
  heddle_memory_options options = {.size = sizeof options, .kind = HEDDLE_MEMORY_DEVICE, .gpu = UINT64_MAX};
  heddle_memory* memory;
  FAILS(heddle_memory_allocate(context, 1, &options, &memory), INVALID_ARGUMENT, "lacks HEDDLE_MEMORY_CHOOSE_GPU");
  options.flags = HEDDLE_MEMORY_CHOOSE_GPU;
  FAILS(heddle_memory_allocate(context, 1, &options, &memory), INVALID_ARGUMENT, "no GPU's index");
  options.kind = HEDDLE_MEMORY_HOST;
  FAILS(heddle_memory_allocate(context, 1, &options, &memory), INVALID_ARGUMENT, "to be HEDDLE_MEMORY_DEVICE");
  /* A program from before there were flags. */
  options.size = offsetof(heddle_memory_options, flags);
  OK(heddle_memory_allocate(context, 1, &options, &memory));
  heddle_memory_destroy(memory);
  heddle_context_destroy(context);
}

TEST(host_memory_is_copied_without_a_gpu_and_is_no_dmabuf) {
  heddle_context* context = context_with(NULL, NULL);
  heddle_memory* memory;
  char text[8] = "";
  OK(heddle_memory_copy(context, text, "text", 5));
  CHECK_TEXT(text, "text");
  FAILS(heddle_memory_register_dmabuf(context, -1, 0, text, sizeof text, &memory), SYSTEM_ERROR, "descriptor");
  CHECK(!heddle_memory_is_device(context, text, sizeof text));
  heddle_context_destroy(context);
}

TEST(the_callers_own_memory_is_registered_with_the_rights_it_has) {
  Rig rig = rig_open();
  void* constant = mmap(NULL, LARGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(constant != MAP_FAILED);
  unsigned char* buffer = pattern(LARGE, 1);
  heddle_memory* from;
  heddle_memory* to;
  heddle_memory* again;
  FAILS(heddle_memory_register(rig.context, constant, LARGE, NULL, &from), INVALID_ARGUMENT, "read-only");
  OK(heddle_memory_register_read_only(rig.context, constant, LARGE, NULL, &from));
  OK(heddle_memory_register(rig.context, buffer, LARGE, NULL, &to));
  FAILS(heddle_memory_register(rig.context, buffer + 1, 1, NULL, &again), INVALID_ARGUMENT, "overlap");
  CHECK(heddle_memory_data(from) == constant && heddle_memory_data(to) == buffer);
  carry_large(&rig, constant, buffer);
  /* On a card, read-only memory can have no window, so its send has a registration of its own. */
  CHECK_EQUAL(memory_counters_of(rig.context).misses, strcmp(provider(), "verbs") == 0 ? 1 : 0);
  heddle_memory_destroy(from);
  heddle_memory_destroy(to);
  rig_close(&rig);
  free(buffer);
  CHECK(munmap(constant, LARGE) == 0);
}

TEST(the_cache_counts_and_forgets_what_is_invalidated) {
  Rig rig = rig_with("memory.cache", "manual");
  const uint64_t cached = provider_is("verbs") ? 1 : 0; /* elsewhere registering costs nothing */
  unsigned char* data = pattern(LARGE, 1);
  heddle_memory* to;
  OK(heddle_memory_allocate(rig.context, LARGE, NULL, &to));
  carry_large(&rig, data, heddle_memory_data(to));
  carry_large(&rig, data, heddle_memory_data(to));
  const heddle_memory_counters before = memory_counters_of(rig.context);
  CHECK_EQUAL(before.misses, cached);
  CHECK_EQUAL(before.hits, 3 * cached);
  CHECK_EQUAL(before.cache_entries, cached);
  CHECK_EQUAL(before.cache_bytes / LARGE, cached);
  CHECK(before.pinned_bytes >= 2 * LARGE * cached);

  OK(heddle_memory_invalidate(rig.context, data, LARGE));
  carry_large(&rig, data, heddle_memory_data(to));
  const heddle_memory_counters after = memory_counters_of(rig.context);
  CHECK_EQUAL(after.invalidations, cached);
  CHECK_EQUAL(after.misses, 2 * cached);
  CHECK_EQUAL(after.evictions, 0);
  heddle_memory_destroy(to);
  rig_close(&rig);
  free(data);
}
