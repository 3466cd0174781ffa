#include "link/link.hpp"

#include <algorithm>
#include <atomic>

#include "base/failure.hpp"
#include "base/random.hpp"

namespace heddle::detail {
namespace {

// With these, the bytes that can be owed at once fit their 32 bits in the stamp.
constexpr std::uint32_t largest_message = 2 << 20;
constexpr std::uint32_t largest_budget = 1 << 30;
constexpr std::uint32_t smallest_budget = 4096;

EndpointId next_id() noexcept {
  static std::atomic<EndpointId> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

/// A message may cost at most half of its receiver's budget, so that one always fits once the others have matched.
std::size_t largest_eager(std::size_t max_message, std::size_t budget) noexcept {
  return std::min(max_message - wire::header_size, budget / 2 - wire::message_overhead);
}

std::uint64_t features_of(const Rail& rail, const Tuning& tuning) noexcept {
  const std::uint64_t counts = rail.can(HEDDLE_CAP_ABORT) && !rail.can(HEDDLE_CAP_MAY_STALL) ? 0 : feature::idle_counts;
  if (!rail.can(HEDDLE_CAP_ONE_SIDED) || !tuning.one_sided) return counts;
  // A transfer that deregistering does not stop would outlive its region. A long send is lent until its receiver has
  // let go, so that needs no such power.
  if (!rail.can(HEDDLE_CAP_REVOKE)) return counts | feature::pull;
  return counts | feature::pull | feature::one_sided | (rail.can(HEDDLE_CAP_ATOMICS) ? feature::device_atomics : 0);
}

Terms terms_of(const Rail& rail, const Tuning& tuning, std::uint64_t features) {
  const heddle_capabilities& device = rail.capabilities();
  return {.features = features | features_of(rail, tuning) | (tuning.encrypts ? 0 : feature::clear_data),
          .max_message = std::min(device.max_message, largest_message),
          .slots = std::min(device.receive_slots, Credits::max_slots),
          .budget = static_cast<std::uint32_t>(tuning.unexpected_budget),
          .token = random_token<std::uint32_t>(),
          .max_transfer = static_cast<std::uint32_t>(std::min<std::uint64_t>(device.max_transfer, UINT32_MAX)),
          .emulated = (device.device_flags & HEDDLE_DEVICE_EMULATED) != 0,
          .offers = tuning.offers};
}

}  // namespace

Link::Link(Rail& rail, Scheduler& scheduler, const Tuning& settings, std::uint64_t features)
    : lane(rail),
      outbox(scheduler, stream, lane, watcher),
      id(next_id()),
      tuning(settings),
      terms(terms_of(rail, settings, features)),
      info{.provider = rail.name(),
           .path = rail.capabilities().path,
           .device = rail.capabilities().device,
           .abortable = rail.can(HEDDLE_CAP_ABORT)} {}

void Link::agree(const Terms& peer) {
  features_ = terms.features & peer.features;
  if (peer.max_message < HEDDLE_MIN_MESSAGE || peer.slots < HEDDLE_MIN_SLOTS || peer.slots > Credits::max_slots ||
      peer.budget < smallest_budget || peer.budget > largest_budget || peer.token == 0 || peer.offers == 0 ||
      peer.offers > UINT32_MAX || (has(feature::pull) && peer.max_transfer == 0)) {
    raise(Code::protocol_error, "the peer's limits make no sense: messages of {} bytes, {} slots, a budget of {}",
          peer.max_message, peer.slots, peer.budget);
  }
  const heddle_capabilities& device = rail().capabilities();
  keys.open(peer.token);
  max_message = std::min(terms.max_message, peer.max_message);
  const auto max_inject = std::min<std::size_t>(device.max_inject, std::min(max_message, rail().max_staged()));
  const Credits agreed({peer.slots, peer.budget, static_cast<std::uint32_t>(peer.offers)},
                       {terms.slots, terms.budget, static_cast<std::uint32_t>(terms.offers)},
                       wire::cost_of(largest_eager(max_message, terms.budget)),
                       wire::cost_of(largest_eager(max_message, peer.budget)));

  stream.open(agreed, max_inject);
  can_inject = max_inject >= wire::header_size;
  info.can_sleep = rail().wait_descriptor() >= 0;
  info.emulated = terms.emulated || peer.emulated;
  info.one_sided = has(feature::pull) && has(feature::one_sided);
  info.target_free = info.one_sided && rail().can(HEDDLE_CAP_TARGET_FREE) && rail().calls().flush;
  info.inline_limit = std::max(max_inject, wire::header_size) - wire::header_size;
  info.rendezvous_threshold = std::min(tuning.rendezvous_threshold, largest_eager(max_message, peer.budget) + 1);
  info.fragment_size = std::min(max_message, rail().max_staged()) - wire::header_size;
  if (!has(feature::pull)) return;
  info.device_atomics = info.one_sided && has(feature::device_atomics);
  info.transfer_limit = std::min<std::size_t>({tuning.transfer_limit, terms.max_transfer, peer.max_transfer});
  lane.set_bulk_limit(info.transfer_limit);
  if (info.one_sided) info.inline_put_limit = std::min<std::size_t>(device.max_inject_write, info.transfer_limit);
  info.copy_limit = rail().can(HEDDLE_CAP_REGISTER_LOCAL) ? tuning.copy_limit : 0;
}

void Link::schedule_if_due() noexcept {
  if (credits().owes_all_slots()) body_bound = 0;
  if (outbox.awaits_events() || credits().is_due()) outbox.schedule();
}

void Link::answer(wire::Kind kind, std::uint64_t word) noexcept {
  outbox.notify(kind, word);
  // One for each offer, and a `settled`.
  if (outbox.notices().answers() > terms.offers + 1) reject("it has too many offers unanswered");
}

void Link::fail(const Status& cause) const noexcept {
  if (!is_stopped) watcher->on_failure(cause);
}

void Link::abort(std::string_view why) const noexcept {
  if (!is_stopped) fail(failure(Code::aborted, "the connection to {} was aborted: {}", info.peer_address, why));
}

void Link::reject(std::string_view why) const noexcept {
  fail(failure(Code::protocol_error, "{} broke the protocol on {}: {}", info.peer_address, info.provider, why));
}

}  // namespace heddle::detail
