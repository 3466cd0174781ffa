#pragma once

#include <atomic>
#include <cstdint>

#include "common/descriptor.hpp"
#include "memory/mapping.hpp"
#include "memory/range.hpp"

namespace heddle::detail {

/// Hears from the kernel, through a userfaultfd, when watched memory is unmapped, moved or discarded, and reports that
/// to `stale_ranges`. A mapping can have one userfaultfd only, so the whole process shares one monitor. Thread-safe.
///
/// A thread that unmaps sleeps until its event is read, perhaps holding its allocator's lock. So the monitor's thread
/// never allocates, frees, logs or locks. Nor does it ever stop: closing our descriptor would not end the watching
/// while a child from a raw `clone` has a copy, and then every unmapping would wait for that child.
class UnmapMonitor {
 public:
  /// Starts it if need be. Throws `Error` if the kernel refuses.
  static UnmapMonitor& get();

  UnmapMonitor(const UnmapMonitor&) = delete;
  UnmapMonitor& operator=(const UnmapMonitor&) = delete;

  /// A watched mapping no longer merges with new neighbours, so watching can use up vm.max_map_count. This is false
  /// while half of that is in use. Call it before each `watch`.
  [[nodiscard]] bool has_room() noexcept;

  /// Whether changes to the range will be reported from now on.
  [[nodiscard]] bool watch(Range range) const noexcept;

  /// Whether every change so far has been reported. Waits a moment for that, but not for another thread's unmapping.
  [[nodiscard]] bool is_up_to_date() const noexcept;

 private:
  UnmapMonitor();
  [[nodiscard]] bool watch_exactly(Range range) const noexcept;
  void run() noexcept;

  Mapping probe_;  // outlives the descriptor: unmapping it would wait for a thread that has failed to start
  Descriptor events_;
  std::atomic<std::uint32_t> reads_ = 0;  ///< Odd while events have been read but not yet reported.
  std::atomic<bool> is_running_ = true;
  std::atomic<long> watches_until_count_ = 0;
  std::atomic<bool> has_room_ = true;
};

}  // namespace heddle::detail
