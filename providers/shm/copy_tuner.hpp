#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <functional>
#include <utility>

namespace heddle::shm {

/// Two ways to copy, and what each has lately cost. Which is quicker depends on how far apart the two processors are,
/// and processes move, so the slower is tried again now and then.
class CopyTuner {
 public:
  /// Nanoseconds a byte, or 0 until it has been tried.
  [[nodiscard]] float cost(bool second) const noexcept { return cost_[second ? 1 : 0]; }
  [[nodiscard]] bool is_second_quicker() const noexcept { return cost(true) < cost(false); }

  /// Whether the next copy should take the second way. The way that is not preferred is tried at growing intervals,
  /// which start again when the preference changes, since a passing delay may have caused that.
  [[nodiscard]] bool choose(bool prefers_second, unsigned most_between = longest_interval) noexcept {
    if (std::exchange(prefers_second_, prefers_second) != prefers_second) until_trial_ = interval_ = shortest_interval;
    if (--until_trial_ != 0) return prefers_second;
    until_trial_ = interval_ = std::min(2 * interval_, most_between);
    return !prefers_second;
  }

  /// Calls `Copy(to, from, length, second)`. Now and then a copy is timed, and has its way chosen by `PrefersSecond`.
  template <auto Copy, auto PrefersSecond>
  void run(std::byte* to, const std::byte* from, std::size_t length) noexcept {
    until_sample_ -= static_cast<std::ptrdiff_t>(length);
    if (until_sample_ < 0) return run_timed<Copy, PrefersSecond>(to, from, length);
    Copy(to, from, length, prefers_second_);
  }

  /// A quicker time counts in full and a slower one in part, since an interrupt can slow any one copy.
  void note(bool second, std::size_t length, std::chrono::nanoseconds time) noexcept {
    float& cost = cost_[second ? 1 : 0];
    const float now = static_cast<float>(time.count()) / static_cast<float>(length);
    cost = cost == 0 || now < cost ? now : cost + (std::min(now, 2 * cost) - cost) / 4;
  }

 private:
  static constexpr unsigned shortest_interval = 2;
  static constexpr unsigned longest_interval = 256;
  static constexpr std::ptrdiff_t bytes_between_samples = 256 << 10;
  static constexpr unsigned samples_between_trials = 64;

  template <auto Copy, auto PrefersSecond>
  [[gnu::noinline]] void run_timed(std::byte* to, const std::byte* from, std::size_t length) noexcept {
    until_sample_ = bytes_between_samples;
    const bool second = choose(std::invoke(PrefersSecond, *this), samples_between_trials);
    const auto start = std::chrono::steady_clock::now();
    Copy(to, from, length, second);
    note(second, length, std::chrono::steady_clock::now() - start);
  }

  std::ptrdiff_t until_sample_ = 0;
  std::array<float, 2> cost_{};
  unsigned interval_ = shortest_interval;
  unsigned until_trial_ = shortest_interval;
  bool prefers_second_ = false;
};

}  // namespace heddle::shm
