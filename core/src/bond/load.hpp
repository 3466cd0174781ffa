#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "base/clock.hpp"

namespace heddle::detail {

/// The bulk data that one lane has under way, and how fast it has lately moved such data.
///
/// A sample is the time that the lane takes for all that it had when a slice was added. A busy process or peer makes
/// some samples slow, and none fast, so the best recent one counts.
class Load {
 public:
  void add(std::size_t bytes, Clock::time_point now) noexcept {
    if (in_flight_ == 0) last_moved_ = now;
    in_flight_ += bytes;
    if (sample_left_ != 0) return;
    sample_left_ = sample_bytes_ = in_flight_;
    sample_start_ = last_moved_;
  }

  void remove(std::size_t bytes, Clock::time_point now) noexcept {
    in_flight_ -= std::min(bytes, in_flight_);
    last_moved_ = now;
    if (sample_left_ == 0 || (sample_left_ -= std::min(bytes, sample_left_)) != 0) return;
    if (now - period_start_ >= period) {
      earlier_best_ = now - period_start_ < 2 * period ? best_ : 0;
      best_ = 0;
      period_start_ = now;
    }
    const std::chrono::duration<double> time = now - sample_start_ + Clock::duration(1);
    best_ = std::max(best_, static_cast<double>(sample_bytes_) / time.count());
  }

  [[nodiscard]] std::size_t in_flight() const noexcept { return in_flight_; }
  /// Bytes a second, or 0 if that is not known. So a lane that has been given no work for a while is tried again.
  [[nodiscard]] double rate(Clock::time_point now) const noexcept {
    return in_flight_ == 0 && now - last_moved_ > 2 * period ? 0 : std::max(best_, earlier_best_);
  }

 private:
  static constexpr std::chrono::milliseconds period{500};

  std::size_t in_flight_ = 0;
  Clock::time_point last_moved_;
  std::size_t sample_bytes_ = 0;
  std::size_t sample_left_ = 0;
  Clock::time_point sample_start_;
  Clock::time_point period_start_;
  double best_ = 0;
  double earlier_best_ = 0;
};

}  // namespace heddle::detail
