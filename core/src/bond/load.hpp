#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "base/clock.hpp"

namespace heddle::detail {

/// The bulk data that one lane has under way, and how fast it has lately moved such data.
///
/// A sample is the time that the lane takes for all that it had when a slice was added. Samples are noisy, since either
/// process may be busy. So a lane counts as slow only if its best recent one is far below what another usually has.
class Load {
 public:
  void add(std::size_t bytes, Clock::time_point now) noexcept {
    if (is_stale(now)) {
      samples_ = {};
      usual_ = best_ = 0;
    }
    if (in_flight_ == 0) last_moved_ = now;
    in_flight_ += bytes;
    if (sample_left_ != 0) return;
    sample_left_ = sample_bytes_ = in_flight_;
    sample_start_ = last_moved_;
  }

  void remove(std::size_t bytes, Clock::time_point now) noexcept {
    in_flight_ -= std::min(bytes, in_flight_);
    last_moved_ = now;
    const bool ends_sample = sample_left_ != 0 && bytes >= sample_left_;
    sample_left_ -= std::min(bytes, sample_left_);
    if (!ends_sample) return;
    const std::chrono::duration<double> time = now - sample_start_ + Clock::duration(1);
    samples_[sample_count_++ % samples_.size()] = static_cast<float>(static_cast<double>(sample_bytes_) / time.count());
    auto sorted = samples_;
    std::ranges::sort(sorted);
    usual_ = sorted[sorted.size() / 4];
    best_ = sorted.back();
  }

  [[nodiscard]] std::size_t in_flight() const noexcept { return in_flight_; }
  [[nodiscard]] bool has_carried() const noexcept { return sample_count_ != 0; }
  // Bytes a second, or 0 if that is not known. So a lane that has been given no work for a while is tried again.
  [[nodiscard]] double best_rate(Clock::time_point now) const noexcept { return is_stale(now) ? 0 : best_; }
  [[nodiscard]] double usual_rate(Clock::time_point now) const noexcept { return is_stale(now) ? 0 : usual_; }

 private:
  [[nodiscard]] bool is_stale(Clock::time_point now) const noexcept {
    return in_flight_ == 0 && now - last_moved_ > std::chrono::seconds(1);
  }

  std::size_t in_flight_ = 0;
  Clock::time_point last_moved_;
  std::size_t sample_bytes_ = 0;
  std::size_t sample_left_ = 0;
  Clock::time_point sample_start_;
  std::array<float, 8> samples_{};
  std::size_t sample_count_ = 0;
  float usual_ = 0;  ///< Three samples in four reach it.
  float best_ = 0;
};

}  // namespace heddle::detail
