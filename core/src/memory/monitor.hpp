#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>

#include "base/descriptor.hpp"
#include "base/list.hpp"
#include "memory/mapping.hpp"
#include "memory/range.hpp"

namespace heddle::detail {

/// Hears from the kernel, through a userfaultfd, when watched memory is unmapped, moved or discarded, and reports that
/// to `stale_ranges`. A mapping can have one userfaultfd only, so the whole process shares one monitor. Thread-safe.
///
/// A thread that unmaps sleeps until its event is read, perhaps holding its allocator's lock. So the monitor's thread
/// never allocates, frees, logs or locks.
class UnmapMonitor : public Hook<UnmapMonitor> {
 public:
  /// Starts it if need be. It stops when its last user lets go. Throws `Error` if the kernel refuses.
  static std::shared_ptr<UnmapMonitor> share();

  UnmapMonitor(const UnmapMonitor&) = delete;
  UnmapMonitor& operator=(const UnmapMonitor&) = delete;

  /// Whether changes to the range will be reported from now on.
  [[nodiscard]] bool watch(Range range) const noexcept;

  /// Whether every change so far has been reported. Waits a moment for that, but not for another thread's unmapping.
  [[nodiscard]] bool is_up_to_date() const noexcept;

 private:
  struct Registry;

  UnmapMonitor();
  ~UnmapMonitor();
  [[nodiscard]] bool watch_exactly(Range range) const noexcept;
  void run() noexcept;
  bool read_events() noexcept;

  Descriptor events_;
  Descriptor stop_;
  Mapping probe_;
  std::atomic<std::uint32_t> reads_ = 0;  ///< Odd while events have been read but not yet reported.
  std::atomic<bool> is_running_ = true;
  std::thread thread_;
};

}  // namespace heddle::detail
