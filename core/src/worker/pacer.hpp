#pragma once

#include <algorithm>
#include <ctime>
#include <utility>

namespace heddle::detail {

/// Decides which turns also serve the control plane: sockets and deadlines. That is once for each tick of the coarse
/// clock, and in every turn for a while after control traffic.
///
/// Reading even that clock costs as much as matching a message, so under load it is read at every 32nd turn.
class Pacer {
 public:
  /// Counts a turn. False if it must read the clock.
  bool may_skip_clock() noexcept { return --turns_until_clock_ >= 0; }
  void read_clock_next() noexcept { turns_until_clock_ = 0; }
  /// The next turn is to serve the control plane.
  void hasten() noexcept {
    eager_turns_ = std::max(eager_turns_, 1U);
    turns_until_clock_ = 0;
  }

  struct Due {
    bool control;
    bool tick;
  };

  Due read_clock(bool has_deadline) noexcept {
    timespec now;
    ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    const long tick = now.tv_sec * 1'000'000'000 + now.tv_nsec;
    const bool is_new_tick = std::exchange(last_tick_, tick) != tick;
    const bool is_due = is_new_tick || eager_turns_ != 0;
    turns_until_clock_ = is_due || has_deadline ? 0 : most_turns_without_clock;
    return {is_due, is_new_tick};
  }

  void note_control(bool had_traffic) noexcept {
    eager_turns_ = had_traffic ? eager_turns_after_traffic : std::max(eager_turns_, 1U) - 1;
  }

 private:
  // A handshake or a close takes several trips, each of which would otherwise wait for the next tick.
  static constexpr unsigned eager_turns_after_traffic = 128;
  static constexpr int most_turns_without_clock = 31;

  int turns_until_clock_ = 0;
  unsigned eager_turns_ = 0;
  long last_tick_ = 0;
};

}  // namespace heddle::detail
