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
  [[nodiscard]] wire::Offer offer() noexcept {
    return *wire::read<wire::Offer>({body() + header_size, sizeof(wire::Offer)});
  }

  /// Where the payload can be read during this call.
  [[nodiscard]] Bytes peek_payload() noexcept { return {borrowed ? borrowed : body() + header_size, size}; }
  /// Likewise, for as long as the message lives.
  Bytes own_payload() noexcept {
    if (borrowed) copy(body() + header_size, {std::exchange(borrowed, nullptr), size});
    return {body() + header_size, size};
  }

  Handlers* handlers;
  Sender* peer;               ///< Null once its connection has stopped.
  const std::byte* borrowed;  ///< The payload, while it is still in the provider's buffer.
  bool is_offer;
  bool is_settled;  ///< Its payload has been taken or refused.
  bool is_refused;  ///< And its sender is being told.
};

/// What the handlers keep for one peer.
struct Sender {
  Source& source;
  EndpointHead& endpoint;
  List<ActiveMessage, Sender> kept;
};

}  // namespace heddle::detail
