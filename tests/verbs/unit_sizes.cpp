// The sizes of a worker's queues.
#include <doctest/doctest.h>

#include "queue_sizes.hpp"

namespace heddle::verbs {
namespace {

struct Sizing {
  Sizing() {
    options.message_size = 8208;
    limits.max_cqe = (1 << 22) - 1;
    limits.max_srq = 1;
    limits.max_srq_wr = 32767;
  }

  [[nodiscard]] QueueSizes sizes(std::uint64_t room = UINT64_MAX) const { return {options, limits, room}; }

  Options options;
  ibv_device_attr limits{};
};

TEST_CASE_FIXTURE(Sizing, "receive slots start few, and grow with the peers up to 4,096") {
  CHECK(sizes().credits == 128);
  CHECK(sizes().slots_for(1) == 256);
  for (std::uint32_t peers = 1; peers <= 31; ++peers) CHECK(sizes().slots_for(peers) == (peers + 1) * 128);
  CHECK(sizes().slots_for(10'000) == 4096);
  CHECK(sizes().completions == 32768);
}

TEST_CASE_FIXTURE(Sizing, "the queues take a small part of what the locked-memory limit leaves, but never vanish") {
  CHECK(sizes(8 << 20).shared_slots == 127);
  CHECK(sizes(8 << 20).credits == 32);
  CHECK(sizes(8 << 20).completions == 4096);
  CHECK(sizes(64 << 20).slots_for(100) == 1016);
  CHECK(sizes(64 << 20).slots_for(100, 32 << 20) == 508);  // others have pinned half since
  CHECK(sizes(0).slots_for(1) == 32);
  CHECK(sizes(0).credits == 16);
}

TEST_CASE_FIXTURE(Sizing, "the queues fit a small device, and large messages get fewer slots") {
  options.message_size = 1 << 20;
  CHECK(sizes().shared_slots == 256);
  limits.max_cqe = 255;
  CHECK(sizes().shared_slots == 127);
  CHECK(sizes().completions == 256);
  limits.max_srq_wr = 100;
  CHECK(sizes().shared_slots == 50);
}

TEST_CASE_FIXTURE(Sizing, "sizes that are set hold whatever the limit, and one peer gets half of the slots at most") {
  options.receive_queue = 1000;
  options.completion_queue = 5000;
  options.receive_slots = 4;
  CHECK(sizes(0).slots_for(1, 0) == 1000);
  CHECK(sizes(0).completions == 5000);
  CHECK(sizes(0).credits == 4);
  options.receive_slots = 1023;
  CHECK(sizes().credits == 500);
  limits.max_srq = 0;
  CHECK(sizes().own_slots == 2046);
}

}  // namespace
}  // namespace heddle::verbs
