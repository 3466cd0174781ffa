#pragma once

#include "link/link.hpp"

namespace heddle::detail {

/// Decides when tagged messages that lack byte credit go on as offers.
///
/// The credit may only be on its way, and an offer makes its send wait for the receive. So the peer is first asked to
/// return all that it owes. What is still lacking after its answer is held by messages that it keeps.
class Overflow {
 public:
  explicit Overflow(Link& link) noexcept : link_(link) {}

  /// For a message that lacks credit. If false, it is to wait for a message from the peer.
  bool is_budget_spent() noexcept {
    // Messages that needed no request have had credit, and have not passed through here.
    if (state_ == State::spent && posts() > last_posts_ + 1) state_ = State::unknown;
    last_posts_ = posts();
    if (state_ != State::unknown) return state_ == State::spent;
    link_.outbox.notify(wire::Kind::settle, 0);
    state_ = State::asked;
    return false;
  }

  void note_credit() noexcept {
    if (state_ == State::unknown) [[likely]]
      return;
    state_ = state_ == State::spent ? State::unknown : State::asked_too_soon;
  }

  void on_settled() noexcept {
    if (state_ != State::asked && state_ != State::asked_too_soon) return link_.reject("it settled unasked");
    state_ = state_ == State::asked ? State::spent : State::unknown;
    last_posts_ = posts();
  }

 private:
  enum class State : std::uint8_t { unknown, asked, asked_too_soon, spent };

  [[nodiscard]] std::uint64_t posts() const noexcept { return link_.meter.sent.count.get(); }

  Link& link_;
  std::uint64_t last_posts_ = 0;
  State state_ = State::unknown;
};

}  // namespace heddle::detail
