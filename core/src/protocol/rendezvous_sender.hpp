#pragma once

#include "protocol/protocol.hpp"

namespace heddle::detail {

/// The sending side of a long message. It is offered, and once a receive takes it, either
///
///     the receiver pulls it and sends `release`, or, where either side cannot use its buffer as it is,
///     the receiver sends `ask`, and the sender streams it as `data`.
class RendezvousSender final : public Protocol {
 public:
  RendezvousSender(Link& link, Backlog& backlog) noexcept : Protocol(link, backlog) {}

  /// Posts the offer of a send that is first in its queue, and then takes the send over.
  Posting offer(Request& send, wire::Kind kind, std::uint64_t word, Bytes header) noexcept;

  void on_ask(std::uint64_t id, const wire::Ask& ask) noexcept;
  void on_release(std::uint64_t id, bool is_refused) noexcept;

 private:
  enum Step : std::uint8_t { offered, streaming };
  struct State {
    std::uint64_t receive;  ///< The peer's request.
  };

  Posting post(Request& send) noexcept override;
};

}  // namespace heddle::detail
