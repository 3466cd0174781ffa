#pragma once

#include "protocol/protocol.hpp"

namespace heddle::detail {

/// The holder's side of a revoke: see `Grants`.
///
/// A transfer checks its key before each post, so only work that the provider already has can still reach the region.
/// The answer waits for that. Writes that it cannot overtake need no waiting.
class Revocations final : public Protocol {
 public:
  Revocations(Link& link, Backlog& backlog) noexcept : Protocol(link, backlog) {}

  void on_gone(std::uint64_t region) noexcept;
  void on_revoke(std::uint64_t region) noexcept;

 private:
  /// One answer covers all the questions that had come when it was begun.
  struct State {
    std::uint64_t questions;
    std::uint64_t last_order;  ///< Later transfers have had those keys refused from the start.
    std::uint64_t blocker;     ///< The transfer that it was last seen to wait for.
  };

  void begin_answer() noexcept;
  bool must_wait(State& answer) noexcept;
  Posting post(Request& answer) noexcept override;

  std::uint64_t questions_ = 0;
  bool is_answering_ = false;
};

}  // namespace heddle::detail
