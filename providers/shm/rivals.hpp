#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>

namespace heddle::shm {

/// Two ways to copy, and what each has lately cost. Which is quicker depends on how far apart the two processors are,
/// and processes move, so the slower is tried again now and then.
class Rivals {
 public:
  /// Nanoseconds a byte, or 0 until it has been tried.
  [[nodiscard]] float cost(bool second) const noexcept { return cost_[second ? 1 : 0]; }

  /// Whether the next copy is for the slower. The first few take turns, since page faults slow the very first.
  [[nodiscard]] bool next_is_trial() noexcept {
    constexpr unsigned between_trials = 64;
    ++copies_;
    return copies_ < 8 ? copies_ % 2 == 0 : copies_ % between_trials == 0;
  }
  [[nodiscard]] unsigned copies() const noexcept { return copies_; }

  /// A copy can be slow by accident, but not quick.
  void note(bool second, std::size_t length, std::chrono::nanoseconds time) noexcept {
    float& cost = cost_[second ? 1 : 0];
    const float now = static_cast<float>(time.count()) / static_cast<float>(length);
    cost = cost == 0 || now < cost ? now : cost + (std::min(now, 2 * cost) - cost) / 4;
  }

 private:
  std::array<float, 2> cost_{};
  unsigned copies_ = 0;
};

}  // namespace heddle::shm
