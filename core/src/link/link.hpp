#pragma once

#include "heddle/endpoint.hpp"
#include "link/outbox.hpp"
#include "link/peer_keys.hpp"
#include "request/meter.hpp"
#include "wire/terms.hpp"

namespace heddle::detail {

class Bond;

/// The way to one peer, as the matcher and the protocols see it: what both sides have agreed, the lane, the stream of
/// messages on it, and the queues before that.
class Link {
 public:
  /// `features` are offered beside those of the rail.
  Link(Rail& rail, Scheduler& scheduler, const Tuning& settings, std::uint64_t features);

  /// Works out the limits from the peer's terms. Throws `Error` if those make no sense.
  void agree(const Terms& peer);

  [[nodiscard]] bool has(std::uint64_t feature) const noexcept { return (features_ & feature) != 0; }
  [[nodiscard]] Rail& rail() const noexcept { return lane.rail(); }
  [[nodiscard]] Credits& credits() noexcept { return stream.credits; }

  /// After a message: whether there may be credits to return, or something that waited for it.
  [[nodiscard]] bool may_need_turn() const noexcept { return outbox.awaits_events() || stream.credits.may_be_due(); }
  /// A message has been dealt with.
  void note_arrival() noexcept {
    if (may_need_turn()) [[unlikely]]
      schedule_if_due();
  }
  void schedule_if_due() noexcept;
  /// A message that was kept has gone, perhaps outside any turn.
  void note_consumed() noexcept {
    if (!credits().much_is_owed() && !credits().peer_may_starve()) return;
    outbox.schedule();
    if (credits().much_is_owed()) outbox.pump();
  }

  /// Sends an answer that has no body. The channel stops if the peer has asked for more than it can have.
  void answer(wire::Kind kind, std::uint64_t word) noexcept;

  // These stop the channel before they return.

  [[gnu::cold]] void fail(const Status& cause) const noexcept;
  [[gnu::cold]] void abort(std::string_view why) const noexcept;
  /// The peer has broken the protocol.
  [[gnu::cold]] void reject(std::string_view why) const noexcept;

  Lane lane;
  Stream stream{lane};
  Outbox outbox;
  const EndpointId id;
  /// A shorter body may arrive. It is 0 while the link is not open, or the peer may have no credit.
  std::size_t body_bound = 0;
  bool is_stopped = false;
  Status refusal;  ///< Why posts are refused, if they are.
  Meter meter;
  LinkWatcher* watcher = nullptr;
  Bond* bond = nullptr;  ///< It stands in for the provider, if there may be several lanes.

  const Tuning& tuning;
  const Terms terms;  ///< This side's.
  PeerKeys keys;
  std::size_t max_message = 0;
  bool can_inject = false;
  bool has_given_up = false;  ///< On something that the peer may yet answer, so an unknown request is no fault.
  /// The peer's keys that may write our device memory. While there is one, `body_bound` stays 0.
  std::uint32_t device_grants = 0;
  EndpointInfo info;

 private:
  std::uint64_t features_ = 0;  ///< Those of both sides.
};

}  // namespace heddle::detail
