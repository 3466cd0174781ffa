#pragma once

#include "heddle/active_message.hpp"
#include "match/source.hpp"

namespace heddle::detail {

class Handlers;
struct Sender;

/// What a `Message` is. Its header follows it in memory, and then its payload, or the wire::Offer of that.
struct ActiveMessage : MessageHead, Hook<InQueue>, Hook<Sender> {
  [[nodiscard]] std::byte* body() noexcept { return reinterpret_cast<std::byte*>(this + 1); }
  [[nodiscard]] std::size_t body_size() const noexcept { return header_size + (is_offer ? sizeof(wire::Offer) : size); }
  [[nodiscard]] wire::Offer offer() noexcept { return wire::read_whole<wire::Offer>(body() + header_size); }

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
  bool is_refused;  ///< Its sender is being told that the payload is refused.
};

/// What the handlers keep for one peer.
struct Sender {
  Source& source;
  EndpointHead& endpoint;
  List<ActiveMessage, Sender> kept;
};

}  // namespace heddle::detail
