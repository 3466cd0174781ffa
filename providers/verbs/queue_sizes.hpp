// How large a worker's queues are: by the settings, or else by the device and the locked-memory limit.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

#include "options.hpp"

namespace heddle::verbs {

/// What an mlx5 pins for each entry of a completion queue.
inline constexpr std::uint64_t completion_bytes = 64;
/// Without a shared receive queue, a connection gets this part of verbs.receive_queue.
inline constexpr std::uint32_t own_slots_divisor = 8;

/// Each slot starts a cache line.
constexpr std::size_t slot_stride(std::uint32_t message_size) noexcept {
  return (std::size_t{message_size} + 63) / 64 * 64;
}

struct QueueSizes {
  /// `room` is how many more bytes the process may pin.
  QueueSizes(const Options& options, const ibv_device_attr& limits, std::uint64_t room) noexcept;

  /// How many shared slots to have, so that all these peers may use their credits at once while nobody polls. Fewer, if
  /// `shared_slots` or a fair part of `room` does not allow that. `room` includes what the slots pin already.
  [[nodiscard]] std::uint32_t slots_for(std::size_t peers, std::uint64_t room = UINT64_MAX) const noexcept;

  std::size_t slot_bytes;
  bool is_fixed;                   ///< The shared slots are all pinned from the start.
  std::uint32_t shared_slots = 0;  ///< At most. 0 if the device has no shared receive queue.
  std::uint32_t own_slots = 0;     ///< Of each connection, on such a device.
  std::uint32_t credits = 0;       ///< Messages that each peer may have on their way.
  std::uint32_t completions = 0;
};

}  // namespace heddle::verbs
