#pragma once

#include "heddle/active_message.hpp"
#include "match/message_store.hpp"
#include "match/source.hpp"

namespace heddle::detail {

class Handlers;
struct Sender;

/// What a `Message` is. Its header follows it in memory, and then its payload, or the wire::Offer of that.
struct ActiveMessage : MessageHead, Hook<InQueue>, Hook<Sender> {
  [[nodiscard]] std::byte* body() noexcept { return reinterpret_cast<std::byte*>(this + 1); }
  [[nodiscard]] std::size_t body_size() const noexcept { return header_size + (is_offer ? sizeof(wire::Offer) : size); }
  [[nodiscard]] wire::Offer offer() noexcept { return wire::read_whole<wire::Offer>(body() + header_size); }

  [[nodiscard]] Received summary() const noexcept { return {tag, size, sender, immediate}; }

  /// The payload, for as long as the message lives.
  Bytes own_payload() noexcept {
    std::byte* const own = body() + header_size;
    if (payload != own) copy(own, {std::exchange(payload, own), size});
    return {own, size};
  }

  Handlers* handlers;
  Sender* peer;              ///< Null once its connection has stopped.
  const std::byte* payload;  ///< In its body, or still in the provider's buffer.
  bool is_offer;
  bool is_withdrawn;  ///< Its sender has taken the payload back.
  bool is_indexed;    ///< See `OfferIndex`.
  MessageStore::Credit credit;
};

inline std::optional<std::uint64_t> offered_payload(ActiveMessage& message) noexcept {
  return message.is_offer ? std::optional(message.offer().request) : std::nullopt;
}

/// What the matcher and the handlers keep for one peer.
struct Sender : Source {
  Sender(Link& peer, OfferTaker& taker, ReceiveTable& table, EndpointHead& head) noexcept
      : Source(peer, taker, table), endpoint(head) {}

  EndpointHead& endpoint;
  List<ActiveMessage, Sender> kept;
  OfferIndex<ActiveMessage, offered_payload> kept_offers;
};

/// The offer of a message that was claimed is being answered, which gives its sender the credit for another.
inline void free_offer_place(ActiveMessage& message) noexcept {
  if (message.credit != MessageStore::Credit::offer) return;
  message.credit = MessageStore::Credit::none;
  message.peer->link.credits().let_offer_go();
}

}  // namespace heddle::detail
