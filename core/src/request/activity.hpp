#pragma once

#include <cstdint>
#include <utility>

#include "request/inbox.hpp"

namespace heddle::detail {

/// Whether a worker's next turn has more to do than poll, and whether the host may be asleep on its descriptor.
class Activity {
 public:
  explicit Activity(Inbox& inbox) noexcept : inbox_(inbox) {}

  /// Something needs a turn. The host may not sleep before it, and is woken if it does.
  void request_turn() noexcept {
    if (state_ == State::armed) [[unlikely]]
      inbox_.wake();
    state_ = State::turn_requested;
  }
  /// Likewise, when the host is known not to be asleep, as inside a poll.
  void note_work() noexcept { state_ = State::turn_requested; }

  [[nodiscard]] bool is_poll_only() const noexcept { return state_ == State::poll_only; }
  [[nodiscard]] bool is_turn_requested() const noexcept { return state_ == State::turn_requested; }
  [[nodiscard]] bool is_armed() const noexcept { return state_ == State::armed; }

  /// The turn has done what was requested so far.
  void note_turn() noexcept { state_ = State::work_left; }
  /// Nothing waits for another turn, unless one has been requested since `note_turn`.
  void note_no_work_left() noexcept {
    if (state_ == State::work_left) state_ = State::poll_only;
  }
  void arm() noexcept { state_ = State::armed; }

  /// The caller's code may be running, inside a turn.
  bool in_callback = false;

 private:
  enum class State : std::uint8_t { poll_only, work_left, turn_requested, armed };

  State state_ = State::work_left;
  Inbox& inbox_;
};

}  // namespace heddle::detail
