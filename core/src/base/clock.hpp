#pragma once

#include <chrono>

namespace heddle::detail {

using Clock = std::chrono::steady_clock;

/// The end of time if `delay` is too long to add.
inline Clock::time_point from_now(std::chrono::nanoseconds delay) noexcept {
  constexpr std::chrono::years for_ever(100);
  return delay < for_ever ? Clock::now() + delay : Clock::time_point::max();
}

}  // namespace heddle::detail
