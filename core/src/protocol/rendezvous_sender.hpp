#pragma once

#include "protocol/protocol.hpp"

namespace heddle::detail {

/// The sending side of a long message. It is offered, and once a receive takes it, either
///
///     the receiver pulls it and sends `release`, or, where either side cannot use its buffer as it is,
///     the receiver sends `ask`, and the sender streams it as `data`.
///
/// A send that is given up says `recall`. If the peer may be reading its buffer, it waits for the offer's answer, which
/// is `dropped` unless another was on its way. Otherwise it ends at once, and its offer is an orphan until then.
class RendezvousSender final : public Protocol {
 public:
  RendezvousSender(Link& link, Backlog& backlog) noexcept : Protocol(link, backlog) {}

  /// Posts the offer of a send that is first in its queue, and then takes the send over.
  Posting offer(Request& send, Tag tag) noexcept;
  Posting offer_active(Request& send, std::uint64_t word) noexcept;
  /// Likewise for a short tagged message, which is not worth registering.
  Posting offer_copy(Request& send, Tag tag) noexcept;

  void on_ask(std::uint64_t id, const wire::Ask& ask) noexcept;
  /// `answer` is `release`, `refuse` or `dropped`.
  void on_answer(std::uint64_t id, wire::Kind answer) noexcept;
  void on_stop(std::uint64_t id) noexcept;
  void on_pulling(std::uint64_t id) noexcept {
    if (const Request* send = named(id, offered)) backlog_.note_headway(*send);
  }

 private:
  enum Step : std::uint8_t { offered, streaming, ending };
  struct State {
    std::uint64_t receive;  ///< The peer's request.
  };

  Posting post(Request& send) noexcept override;
  void let_go(Request& send, const Status& why) noexcept override;

  Posting lend_and_offer(Request& send, wire::Kind kind, std::uint64_t word, Bytes header, std::size_t cost) noexcept;
  Posting post_offer(Request& send, wire::Kind kind, std::uint64_t word, Bytes header, std::size_t cost) noexcept;
  bool take_orphan() noexcept;
  [[nodiscard]] Status refusal(const Request& send) const noexcept;

  std::uint32_t orphans_ = 0;
};

}  // namespace heddle::detail
