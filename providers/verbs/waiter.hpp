// The one descriptor on which a transport sleeps.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <optional>

#include "common/descriptor.hpp"

namespace heddle::verbs {

using Clock = std::chrono::steady_clock;

/// Changes every 1 to 10 ms. Unlike `Clock`, it is a plain read of memory whatever the kernel's clock source.
inline std::int64_t coarse_tick() noexcept {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

/// Turns readable for a completion event, an asynchronous event and an alarm.
class Waiter {
 public:
  struct Ready {
    bool completions = false;
    bool device = false;
  };

  /// Throws `Failure`.
  Waiter(int completion_events, int device_events);

  [[nodiscard]] int descriptor() const noexcept { return epoll_.get(); }

  /// Says that an asynchronous event has been delivered, and wakes a sleeper. From any thread.
  void report_async_event() noexcept;
  [[nodiscard]] bool has_async_event() const noexcept { return has_async_event_.load(); }
  bool take_async_event() noexcept { return has_async_event() && has_async_event_.exchange(false); }

  void wake() noexcept;
  void set_alarm(std::optional<Clock::time_point> time) noexcept;

  /// Clears wake-ups and an alarm that has gone off, and tells which other descriptors the caller must read.
  Ready clear() noexcept;

  /// A dead device's descriptors may stay readable for ever.
  void ignore_device() noexcept;

 private:
  void watch(int descriptor);

  int completion_events_;
  int device_events_;
  Descriptor epoll_;
  Descriptor wakeups_;
  Descriptor timer_;
  std::optional<Clock::time_point> alarm_;
  std::atomic<bool> has_async_event_ = false;
};

/// Throws `Failure`.
void set_nonblocking(int descriptor);

}  // namespace heddle::verbs
