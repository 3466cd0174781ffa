#pragma once

#include "link/link.hpp"
#include "match/offer_index.hpp"
#include "match/receive_queue.hpp"
#include "match/unexpected_queue.hpp"

namespace heddle::detail {

/// Fetches the long messages that one peer has offered.
class OfferTaker {
 public:
  /// Before a match. False if the receive's buffer is unusable: then it has ended, and the offer stands.
  [[nodiscard]] virtual bool prepare(Request& receive, const wire::Offer& offer) noexcept = 0;
  /// Takes the receive over. The connection does not stop during this call.
  virtual void accept(Request& receive, Tag tag, const wire::Offer& offer) noexcept = 0;
  virtual void refuse(const wire::Offer& offer) noexcept = 0;

 protected:
  ~OfferTaker() = default;
};

/// Turns messages that have been claimed into `Message`s.
class Claimer {
 public:
  /// Ends the claim. Unless it returns false, the copy has taken the message's place in its sender's budget.
  [[nodiscard]] virtual bool claim(Request& claim, Unexpected& message) noexcept = 0;

 protected:
  ~Claimer() = default;
};

inline std::optional<std::uint64_t> offered_send(Unexpected& message) noexcept {
  return message.is_offer ? std::optional(message.offer().request) : std::nullopt;
}

/// What the matcher keeps for one peer.
struct Source {
  Source(Link& peer, OfferTaker& taker, ReceiveTable& table) noexcept
      : link(peer), receives(table, &peer.meter), offers(taker) {}

  Link& link;
  ReceiveQueue receives;
  UnexpectedQueue::PeersMessages unexpected;
  OfferTaker& offers;
  OfferIndex<Unexpected, offered_send> unexpected_offers;
  bool has_reported_stall = false;
};

}  // namespace heddle::detail
