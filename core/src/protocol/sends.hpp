#pragma once

#include "protocol/overflow.hpp"
#include "protocol/rendezvous_sender.hpp"

namespace heddle::detail {

/// Tagged and active messages on their way out, in the order that they must match. A short one travels whole, and a
/// long one is handed to the `RendezvousSender`. So is a tagged one for which the peer has no room.
class Sends final : public Protocol {
 public:
  Sends(Link& link, Backlog& backlog, RendezvousSender& rendezvous) noexcept
      : Protocol(link, backlog), rendezvous_(rendezvous) {}

  /// Lets the `try` calls succeed, unless posts are refused or sends are queued. Returns whether that is new.
  bool open() noexcept { return copied_below_ == 0 && set_bounds(); }
  /// Until the next `open`, they do nothing.
  void close() noexcept { injected_below_ = pair_injected_below_ = copied_below_ = 0; }

  // A message that the provider takes at once needs no request. These return false if they have done nothing.

  [[gnu::always_inline]] bool try_send(Link& link, Tag tag, Bytes data) noexcept {
    if (data.size() >= injected_below_) [[unlikely]]
      return data.size() < copied_below_ && try_copy(tag, data);
    if (!link.credits().has_bytes_for_tagged(wire::cost_of(data.size()))) [[unlikely]]
      return false;
    return note_sent(link, link.stream.inject(wire::Kind::eager, tag, wire::cost_of(data.size()), data), data.size());
  }

  [[gnu::always_inline]] bool try_send(Link& link, Tag tag, Bytes data, std::uint32_t immediate) noexcept {
    const std::size_t size = sizeof immediate + data.size();
    const std::size_t cost = wire::cost_of(data.size());
    if (size >= copied_below_ || !link.credits().has_bytes_for_tagged(cost)) [[unlikely]]
      return false;
    if (size >= pair_injected_below_)
      return try_copy_parts(wire::Kind::eager_immediate, tag, {data, bytes_of(immediate)}, data.size());
    return note_sent(link, link.stream.inject(wire::Kind::eager_immediate, tag, cost, Bytes(bytes_of(immediate)), data),
                     data.size());
  }

  [[gnu::always_inline]] bool try_send_active(Link& link, HandlerId handler, Bytes header, Bytes payload) noexcept {
    if (header.size() > max_header) [[unlikely]]
      return false;
    const std::uint64_t word = wire::Active{handler, static_cast<std::uint16_t>(header.size())}.word();
    const std::size_t size = header.size() + payload.size();
    const std::size_t cost = wire::cost_of(size);
    bool is_sent = false;
    if (payload.empty() && size < injected_below_) {
      is_sent = link.stream.inject(wire::Kind::active, word, cost, header);
    } else if (size < pair_injected_below_) {
      is_sent = link.stream.inject(wire::Kind::active, word, cost, header, payload);
    } else {
      return size < copied_below_ && try_copy_active(word, header, payload);
    }
    return note_sent(link, is_sent, size);
  }

  /// Whether a `try` may yet succeed for this size. Any may while the bound is 0.
  [[nodiscard]] bool may_retry(std::size_t size) const noexcept { return size <= copied_below_ - 1; }
  /// Whether it may be only the lack of credits that keeps a message of this size from going at once.
  [[nodiscard]] bool lacks_credit_for(std::size_t size) const noexcept {
    const Credits& credits = link_.credits();
    return size < copied_below_ && !(credits.can_spend(0) && credits.has_bytes_for_tagged(wire::cost_of(size)));
  }

  Ticket send(Tag tag, Bytes data, const SendOptions& options) noexcept;
  Ticket send(Tag tag, Gather data, const SendOptions& options) noexcept;
  Ticket send_active(HandlerId handler, Bytes header, const Payload& data, const SendOptions& options) noexcept;
  /// Follows a put with its notification, which takes over the handle and has the put as its child.
  Ticket notify_after(Ticket put, const PutOptions& options) noexcept;

  void on_settled() noexcept { overflow_.on_settled(); }

 private:
  struct State {
    static State tagged(Tag tag, std::uint32_t immediate) noexcept {
      return {immediate == 0 ? wire::Kind::eager : wire::Kind::eager_immediate, immediate, tag};
    }

    wire::Kind kind;
    std::uint32_t immediate;
    std::uint64_t word;
  };

  static bool note_sent(Link& link, bool is_sent, std::size_t size) noexcept {
    if (is_sent) [[likely]]
      link.meter.sent.note(size);
    return is_sent;
  }

  bool set_bounds() noexcept;
  void submit(Request& send) noexcept;
  bool try_copy(Tag tag, Bytes data) noexcept;
  bool try_copy_active(std::uint64_t word, Bytes header, Bytes payload) noexcept;
  /// `size` is what counts of the body.
  bool try_copy_parts(wire::Kind kind, std::uint64_t word, const Body& body, std::size_t size) noexcept;
  bool try_stage(wire::Kind kind, std::uint64_t word, const Body& body, std::size_t size) noexcept;
  Ticket start(State message, Bytes header, const Payload& data, const SendOptions& options) noexcept;
  Posting post(Request& send) noexcept override;
  void let_go(Request& send, const Status& why) noexcept override;
  Posting post_pieces(Request& send, State message, Bytes header, std::size_t cost) noexcept;
  Posting post_copy_as_tail(Request& send, State message, const Body& body, std::size_t cost) noexcept;
  Posting post_whole(Request& send, State message, Bytes header, std::size_t cost) noexcept;

  std::size_t injected_below_ = 0;
  std::size_t pair_injected_below_ = 0;
  std::size_t copied_below_ = 0;  ///< A shorter message is injected, or staged with nothing left to wait for.
  RendezvousSender& rendezvous_;
  Overflow overflow_{link_};
};

}  // namespace heddle::detail
