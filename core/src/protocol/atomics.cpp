#include "protocol/atomics.hpp"

#include "base/failure.hpp"
#include "protocol/transfers.hpp"
#include "wire/device_keys.hpp"

namespace heddle::detail {

Ticket Atomics::start(wire::Atomic what, const KeyFields& key, std::uint64_t offset,
                      std::chrono::nanoseconds timeout) noexcept {
  constexpr std::size_t size = sizeof what.operand;
  if (!permits(link_, key, Access::read_write, offset, size)) {
    if (wire::is_device_key(key)) return start_on_device(what, key, offset, timeout);
    return backlog_.refuse_post(Fence::Kind::transfer, denial(link_, key, Access::read_write, offset, size));
  }
  if (const auto past = (key.address + offset + key.skew) % size; past != 0) {
    return backlog_.refuse_post(
        Fence::Kind::transfer,
        failure(Code::invalid_argument,
                "cannot do an atomic at offset {}: that is {} past a multiple of 8 in the owner's memory", offset,
                past));
  }
  Request* atomic = backlog_.has_room() ? backlog_.begin_transfer(*this) : nullptr;
  if (!atomic) return backlog_.refuse_unstarted(Fence::Kind::transfer);
  const bool by_device = key.device_atomics && link_.info.device_atomics;
  what.request = atomic->id;
  what.address = key.address + offset;
  State& state = atomic->emplace<State>() = {what, by_device ? key.secret : key.region, 0};
  atomic->step = by_device ? posting_to_device : asking;
  atomic->region = key.region;
  atomic->result = &state.old_value;
  link_.meter.atomics.add();
  completions().set_timeout(*atomic, timeout);
  link_.outbox.submit(*atomic, Outbox::transfers);
  return completions().ticket(atomic);
}

Ticket Atomics::start_on_device(const wire::Atomic& what, const KeyFields& key, std::uint64_t offset,
                                std::chrono::nanoseconds timeout) noexcept {
  if (!key.device_atomics || !link_.info.device_atomics) {
    return backlog_.refuse_post(
        Fence::Kind::transfer, failure(Code::invalid_argument,
                                       "cannot do an atomic on device memory of {}, whose worker cannot touch it. That "
                                       "needs a card that reaches the GPU, and a region with device_atomics",
                                       link_.info.peer_address));
  }
  const Ticket ticket = start(what, wire::with_plain_rights(key), offset, timeout);
  if (!ticket.request->has_ended()) backlog_.ordering.note_device_write(*ticket.request);
  return ticket;
}

Posting Atomics::post(Request& atomic) noexcept {
  if (end_if_revoked(atomic)) return Posting::posted;
  if (atomic.step == posting_to_device) return post_to_device(atomic);
  const State& state = atomic.get<State>();
  const Posting result = link_.stream.ask(wire::Kind::atomic, state.key, bytes_of(state.what));
  if (result == Posting::posted) park(atomic, awaiting_answer);
  return result;
}

void Atomics::on_fetched(std::uint64_t id, std::uint64_t value) noexcept {
  link_.stream.note_answer();
  Request* atomic = named(id, awaiting_answer);
  if (!atomic) return reject_unless_given_up("it answered an atomic that was not sent");
  atomic->get<State>().old_value = value;
  backlog_.finish(*atomic);
}

bool Atomics::on_denied(std::uint64_t id) noexcept {
  Request* atomic = named(id, awaiting_answer);
  if (!atomic) return false;
  link_.stream.note_answer();
  cut_short(*atomic, revocation(link_, atomic->region));
  return true;
}

/// It has no buffer, and its old value cannot be had again. So only a deadline ends one that has been sent.
void Atomics::let_go(Request& atomic, const Status& why) noexcept {
  if (why.code() != Code::timed_out) return void(atomic.is_giving_up = false);
  link_.has_given_up = true;
  cut_short(atomic, why);
}

Posting Atomics::post_to_device(Request& atomic) noexcept {
  Staged* buffer = link_.lane.take_staging();
  if (!buffer) return link_.lane.staging_shortage();
  auto& state = atomic.get<State>();
  buffer->destination = bytes_of(state.old_value);
  const auto call = [&](heddle_connection* connection, const heddle_work* work) {
    const bool adds = state.what.kind == wire::AtomicKind::fetch_add;
    return link_.lane.calls().atomic(connection, work, adds ? HEDDLE_ATOMIC_FETCH_ADD : HEDDLE_ATOMIC_COMPARE_SWAP,
                                     state.what.operand, state.what.expected);
  };
  const heddle_work work{
      .length = sizeof state.old_value, .remote_address = state.what.address, .remote_key = state.key};
  const Posting result = link_.lane.post_staged(call, *buffer, work, &atomic);
  if (result == Posting::posted) park(atomic, awaiting_device);
  return result;
}

void Atomics::on_lost(Request& atomic, bool was_in_flight) noexcept {
  const char* const why = was_in_flight
                              ? "the rail that carried it has failed, so it may or may not have been carried out"
                              : "it was not carried out, since no rail reaches the card that runs its region's atomics";
  if (!atomic.is_draining)
    cut_short(atomic, failure(Code::provider_error, "an atomic on {} failed: {}", link_.info.peer_address, why));
}

/// Devices have no swap. It is a compare-swap, repeated with what the last one found until that was right.
void Atomics::on_work_done(Request& atomic) noexcept {
  auto& state = atomic.get<State>();
  if (state.what.kind != wire::AtomicKind::swap || state.old_value == state.what.expected)
    return backlog_.finish(atomic);
  state.what.expected = state.old_value;
  atomic.step = posting_to_device;
  link_.outbox.enqueue(atomic, Outbox::transfers);
}

}  // namespace heddle::detail
