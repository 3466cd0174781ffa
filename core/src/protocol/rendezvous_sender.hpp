#pragma once

#include "protocol/window_closer.hpp"

namespace heddle::detail {

/// The sending side of a long message. It is offered, and once a receive takes it, either
///
///     the receiver pulls it and sends `release`, or, where either side cannot use its buffer as it is,
///     the receiver sends `ask`, and the sender streams it as `data`.
///
/// A send that is given up says `recall`. If the peer may be reading its buffer, it waits for the offer's answer, which
/// is `dropped` unless another was on its way. Otherwise it ends at once, and its offer is an orphan until then.
///
/// The peer can read the buffer only while it is lent: through a window, or else a registration of its own. The send
/// ends after that has.
class RendezvousSender final : public Protocol {
 public:
  RendezvousSender(Link& link, Backlog& backlog, WindowCloser& closer) noexcept
      : Protocol(link, backlog), closer_(closer) {}

  /// Posts the offer of a send that is first in its queue, and then takes the send over.
  Posting offer(Request& send, Tag tag, std::uint32_t immediate) noexcept;
  Posting offer_active(Request& send, std::uint64_t word) noexcept;
  /// Likewise for a short tagged message, which is not worth registering.
  Posting offer_copy(Request& send, Tag tag, std::uint32_t immediate) noexcept;

  void on_ask(std::uint64_t id, const wire::Ask& ask) noexcept;
  /// `answer` is `release`, `refuse` or `dropped`.
  void on_answer(std::uint64_t id, wire::Kind answer) noexcept;
  void on_stop(std::uint64_t id) noexcept;
  void on_pulling(std::uint64_t id) noexcept {
    if (const Request* send = named(id, offered)) backlog_.note_headway(*send);
  }

 private:
  /// One is `offering` if its window is open, and its offer has yet to go.
  enum Step : std::uint8_t { offered, offering, streaming, ending };
  struct State {
    std::uint64_t receive;  ///< The peer's request.
  };
  struct Envelope {
    wire::Kind kind;
    std::uint32_t immediate;
    std::uint64_t word;
    Bytes header;
    std::size_t cost;
  };

  Posting post(Request& send) noexcept override;
  void let_go(Request& send, const Status& why) noexcept override;

  Posting lend_and_offer(Request& send, const Envelope& envelope) noexcept;
  Posting post_offer(Request& send, const Envelope& envelope) noexcept;
  Posting offer_later(Request& send, const Envelope& envelope, Posting why) noexcept;
  bool end_lending(Request& send) noexcept;
  void end(Request& send) noexcept;
  bool lend_on_every_lane(Request& send) noexcept;
  bool take_orphan() noexcept;
  [[nodiscard]] Status refusal(const Request& send) const noexcept;

  WindowCloser& closer_;
  std::uint32_t orphans_ = 0;
};

}  // namespace heddle::detail
