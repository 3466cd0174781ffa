#pragma once

#include "link/link.hpp"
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
  /// Takes over wire::message_overhead of the offer's byte credit until the refusal is posted, which bounds refusals.
  virtual void refuse(const wire::Offer& offer) noexcept = 0;

 protected:
  ~OfferTaker() = default;
};

/// What the matcher keeps for one peer.
struct Source : Hook<Source> {
  Source(Link& peer, OfferTaker& taker, ReceiveTable& table) noexcept
      : link(peer), receives(table, &peer.meter), offers(taker) {}

  Link& link;
  ReceiveQueue receives;
  UnexpectedQueue::PeersMessages unexpected;
  OfferTaker& offers;
  bool has_reported_full_budget = false;
};

}  // namespace heddle::detail
