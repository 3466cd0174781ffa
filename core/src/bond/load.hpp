#pragma once

#include <algorithm>
#include <cstddef>

#include "base/clock.hpp"

namespace heddle::detail {

/// The bulk data that one lane has under way, and how fast it has lately moved such data.
class Load {
 public:
  void add(std::size_t bytes, Clock::time_point now) noexcept {
    if (in_flight_ == 0 && now - since_ > memory) moved_ = seconds_ = 0;
    if (in_flight_ == 0) since_ = now;
    in_flight_ += bytes;
  }

  void remove(std::size_t bytes, Clock::time_point now) noexcept {
    bytes = std::min(bytes, in_flight_);
    if (bytes == 0) return;
    in_flight_ -= bytes;
    const double kept = std::max(0.0, 1 - static_cast<double>(bytes) / bytes_remembered);
    moved_ = moved_ * kept + static_cast<double>(bytes);
    seconds_ = seconds_ * kept + std::chrono::duration<double>(now - std::exchange(since_, now)).count();
  }

  [[nodiscard]] std::size_t in_flight() const noexcept { return in_flight_; }
  /// Bytes a second while it was busy, or 0 if that is not known. So a lane that has had no work is tried again.
  [[nodiscard]] double rate(Clock::time_point now) const noexcept {
    return seconds_ <= 0 || (in_flight_ == 0 && now - since_ > memory) ? 0 : moved_ / seconds_;
  }

 private:
  static constexpr double bytes_remembered = 8 << 20;
  static constexpr std::chrono::seconds memory{1};

  std::size_t in_flight_ = 0;
  double moved_ = 0;
  double seconds_ = 0;
  Clock::time_point since_;
};

}  // namespace heddle::detail
