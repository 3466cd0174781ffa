#include "receive_buffers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "failure.hpp"
#include "queue_sizes.hpp"

namespace heddle::verbs {

ReceiveBuffers::ReceiveBuffers(const Device& device, std::uint32_t count, std::uint32_t capacity,
                               std::uint32_t slot_size, bool is_relaxed) try
    : access_(HEDDLE_ACCESS_LOCAL_WRITE | (is_relaxed ? HEDDLE_ACCESS_RELAXED : 0)),
      slot_size_(slot_size),
      stride_(slot_stride(slot_size)),
      pages_(capacity * stride_) {
  grow(device, count);
} catch (const Failure& failure) {
  throw Failure(failure.cause(), fmt::format("{}. This memory is for {} receive slots (verbs.receive_queue) of {} "
                                             "bytes (verbs.message_size)",
                                             failure.what(), count, slot_size));
}

void ReceiveBuffers::grow(const Device& device, std::uint32_t count) {
  const std::span<std::byte> added(slot(this->count()), slot(count));
  const auto address = reinterpret_cast<std::uintptr_t>(added.data());
  parts_.push_back({count, device.register_memory(added, address, access_)});
}

std::uint32_t ReceiveBuffers::key(std::uint32_t index) const noexcept {
  return std::ranges::upper_bound(parts_, index, {}, &Part::end)->region->lkey;
}

}  // namespace heddle::verbs
