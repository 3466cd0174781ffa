#pragma once

#include <sched.h>

#include <algorithm>

#include "base/clock.hpp"

namespace heddle::detail {

/// Lets a spinning thread share its CPU, perhaps with the very peer that it waits for.
///
/// A yield costs little if nobody else wants the CPU, and another spinner soon yields it back. A thread that computes
/// keeps it for a whole time slice, while one that wakes from sleep may take it back at once. So after such a yield,
/// waits sleep instead for a while, which doubles as long as that goes on.
class Yielder {
 public:
  /// How long to spin before each yield. A reply over shared memory or RDMA comes sooner.
  static constexpr std::chrono::microseconds interval{5};

  /// False if the caller should sleep instead.
  [[gnu::noinline]] bool yield(Clock::time_point now) noexcept {
    if (now < sleep_until_) return false;
    ::sched_yield();
    const Clock::time_point back = Clock::now();
    if (back - now < long_yield) return true;
    const bool goes_on = now < sleep_until_ + pause_ + recently;
    pause_ = std::min<Clock::duration>(goes_on ? 2 * std::max(pause_, back - now) : back - now, longest_pause);
    sleep_until_ = back + pause_;
    return true;
  }

 private:
  static constexpr std::chrono::microseconds long_yield{500};  // Linux's slices are 700 us or more
  static constexpr std::chrono::milliseconds recently{10};
  static constexpr std::chrono::milliseconds longest_pause{250};

  Clock::time_point sleep_until_;
  Clock::duration pause_{};
};

}  // namespace heddle::detail
