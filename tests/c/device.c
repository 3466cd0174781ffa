/* Device memory, on the software GPU, where any touch by the CPU crashes. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rig.h"

static const heddle_memory_options on_gpu = {.size = sizeof on_gpu, .kind = HEDDLE_MEMORY_DEVICE};
static const size_t lengths[] = {1, 100, 5000, LARGE};

/* A rig, and two buffers of LARGE bytes on a GPU. */
typedef struct DeviceRig {
  Rig rig;
  heddle_memory* memory;
  unsigned char* from;
  unsigned char* to;
  unsigned seed; /* of what `from` holds */
} DeviceRig;

static DeviceRig device_rig_open(void) {
  DeviceRig it = {.rig = rig_open()};
  OK(heddle_memory_allocate(it.rig.context, 2 * LARGE + 1, &on_gpu, &it.memory));
  it.from = heddle_memory_data(it.memory);
  it.to = it.from + LARGE + 1;
  return it;
}

static void device_rig_close(DeviceRig* it) {
  rig_close(&it->rig);
  heddle_memory_destroy(it->memory);
}

/* With a pattern that has not been used before. */
static void fill_source(DeviceRig* it, size_t length) {
  unsigned char* data = pattern(length, ++it->seed);
  OK(heddle_memory_copy(it->rig.context, it->from, data, length));
  free(data);
}

static bool has_arrived(const DeviceRig* it, size_t length) {
  unsigned char* copy = pattern(length, it->seed + 1);
  OK(heddle_memory_copy(it->rig.context, copy, it->to, length));
  const bool matches = has_pattern(copy, length, it->seed);
  free(copy);
  return matches;
}

static uint64_t staged_bytes_of(const heddle_context* context) {
  heddle_memory_counters counters = {.size = sizeof counters};
  OK(heddle_context_memory_counters(context, &counters));
  return counters.device_staged_bytes;
}

TEST(device_memory_is_known_by_its_address_while_its_handle_lives) {
  heddle_context* context = context_with(NULL, NULL);
  heddle_memory* memory;
  char text[] = "text";
  OK(heddle_memory_allocate(context, 100, &on_gpu, &memory));
  char* data = heddle_memory_data(memory);
  CHECK(heddle_memory_is_device(context, data + 99, 1));
  CHECK(!heddle_memory_is_device(context, text, sizeof text));
  OK(heddle_memory_copy(context, data, text, sizeof text));
  OK(heddle_memory_copy(context, data + 50, data + 2, 3));
  OK(heddle_memory_copy(context, text, data + 50, sizeof text));
  CHECK_TEXT(text, "xt");
  heddle_memory_destroy(memory);
  CHECK(!heddle_memory_is_device(context, data, 100));
  heddle_context_destroy(context);
}

TEST(a_gpu_is_chosen_by_its_index) {
  heddle_context* context = context_with(NULL, NULL);
  heddle_memory_options options = on_gpu;
  heddle_memory* memory;
  options.flags = HEDDLE_MEMORY_CHOOSE_GPU;
  OK(heddle_memory_allocate(context, 1, &options, &memory));
  heddle_memory_destroy(memory);
  options.gpu = 99;
  FAILS(heddle_memory_allocate(context, 1, &options, &memory), PROVIDER_UNAVAILABLE, "no GPU 99");
  heddle_context_destroy(context);
}

TEST(device_memory_is_sent_and_received_whichever_is_posted_first) {
  DeviceRig it = device_rig_open();
  heddle_op send;
  heddle_op receive;
  for (size_t index = 0; index < COUNT(lengths); ++index) {
    const size_t length = lengths[index];
    fill_source(&it, length);
    OK(heddle_recv(it.rig.far, 1, HEDDLE_MASK_EXACT, it.to, LARGE, NULL, &receive));
    OK(heddle_send(it.rig.near, 1, it.from, length, NULL, &send));
    CHECK_EQUAL(DONE(&receive).length, length);
    DONE(&send);
    CHECK(has_arrived(&it, length));

    fill_source(&it, length);
    const uint64_t received = counters_of(it.rig.far).messages_received;
    OK(heddle_send(it.rig.near, 2, it.from, length, NULL, &send));
    TURN_UNTIL(it.rig.worker, counters_of(it.rig.far).messages_received != received);
    OK(heddle_worker_recv(it.rig.worker, 2, HEDDLE_MASK_EXACT, it.to, length, NULL, &receive));
    CHECK_EQUAL(DONE(&receive).length, length);
    DONE(&send);
    CHECK(has_arrived(&it, length));
  }
  device_rig_close(&it);
}

TEST(a_short_message_from_host_memory_is_received_into_device_memory) {
  DeviceRig it = device_rig_open();
  heddle_op receive;
  for (unsigned round = 0; round < 2; ++round) {
    unsigned char* data = pattern(8, ++it.seed);
    OK(round == 0 ? heddle_recv(it.rig.far, 1, HEDDLE_MASK_EXACT, it.to, 8, NULL, &receive)
                  : heddle_worker_recv(it.rig.worker, 1, HEDDLE_MASK_EXACT, it.to, 8, NULL, &receive));
    OK(heddle_send(it.rig.near, 1, data, 8, NULL, NULL));
    DONE(&receive);
    CHECK(has_arrived(&it, 8));
    free(data);
  }
  device_rig_close(&it);
}

static void hold_message(void* user, heddle_message* message) { *(heddle_message**)user = message; }

TEST(device_memory_is_the_payload_of_an_active_message) {
  DeviceRig it = device_rig_open();
  heddle_message* message = NULL;
  heddle_op send;
  heddle_op receive;
  OK(heddle_worker_set_handler(it.rig.worker, 9, hold_message, (void*)&message));
  for (size_t index = 0; index < COUNT(lengths); ++index) {
    const size_t length = lengths[index];
    fill_source(&it, length);
    message = NULL;
    OK(heddle_send_active(it.rig.near, 9, "head", 5, it.from, length, NULL, &send));
    TURN_UNTIL(it.rig.worker, message != NULL);
    CHECK_TEXT(heddle_message_header(message), "head");
    OK(heddle_message_recv(message, it.to, length, NULL, &receive));
    heddle_message_release(message);
    CHECK_EQUAL(DONE(&receive).length, length);
    DONE(&send);
    CHECK(has_arrived(&it, length));
  }
  device_rig_close(&it);
}

TEST(device_memory_is_put_and_got_and_is_staged_only_without_a_card) {
  DeviceRig it = device_rig_open();
  heddle_region* region;
  heddle_key key;
  heddle_op op;
  OK(heddle_region_create(it.rig.worker, it.from, 2 * LARGE + 1, HEDDLE_RIGHTS_READ_WRITE, NULL, &region));
  OK(heddle_region_key(region, it.rig.far, &key));
  for (size_t index = 0; index < COUNT(lengths); ++index) {
    const size_t length = lengths[index];
    const uint64_t staged_before = staged_bytes_of(it.rig.context);
    fill_source(&it, length);
    OK(heddle_put(it.rig.near, it.from, length, &key, (uint64_t)(it.to - it.from), NULL, &op));
    DONE(&op);
    OK(heddle_endpoint_flush(it.rig.near, NULL, &op));
    DONE(&op);
    CHECK(has_arrived(&it, length));

    fill_source(&it, length);
    OK(heddle_get(it.rig.near, it.to, length, &key, 0, NULL, &op));
    DONE(&op);
    CHECK(has_arrived(&it, length));
    /* Two transfers, each staged at both ends. */
    if (length == LARGE)
      CHECK_EQUAL(staged_bytes_of(it.rig.context) - staged_before, provider_is("verbs") ? 0 : 4 * LARGE);
  }
  heddle_region_destroy(region);
  device_rig_close(&it);
}

/* To the software NIC, a memfd is a dmabuf. */
TEST(a_dmabuf_is_read_from_its_offset_by_a_card_and_by_nothing_else) {
  Rig rig = rig_open();
  const int dmabuf = memfd_create("dmabuf", MFD_CLOEXEC);
  unsigned char* data = pattern(LARGE, 1);
  CHECK_EQUAL(pwrite(dmabuf, data, LARGE, LARGE), LARGE);
  void* address = mmap(NULL, LARGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(address != MAP_FAILED);
  heddle_memory* memory;
  OK(heddle_memory_register_dmabuf(rig.context, dmabuf, LARGE, address, LARGE, &memory));
  CHECK(close(dmabuf) == 0);
  CHECK(heddle_memory_data(memory) == address && heddle_memory_is_device(rig.context, address, LARGE));
  FAILS(heddle_memory_copy(rig.context, data, address, 1), INVALID_ARGUMENT, "dmabuf");

  if (provider_is("verbs")) {
    heddle_op send;
    heddle_op receive;
    memset(data, 0, LARGE);
    OK(heddle_recv(rig.far, 1, HEDDLE_MASK_EXACT, data, LARGE, NULL, &receive));
    OK(heddle_send(rig.near, 1, address, LARGE, NULL, &send));
    DONE(&receive);
    DONE(&send);
    CHECK(has_pattern(data, LARGE, 1));
  }
  rig_close(&rig);
  heddle_memory_destroy(memory);
  CHECK(munmap(address, LARGE) == 0);
  free(data);
}
