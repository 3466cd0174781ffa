// The way out. Unless the core was promised HEDDLE_CAP_SENDER_FREE, work waits here for its ring and its time, and may
// be overtaken by whatever the ABI does not put behind it.
#include <algorithm>
#include <cstring>

#include "connection.hpp"

namespace heddle::unruly {
namespace {

using Call = Work::Call;

constexpr std::size_t most_held = 64;

bool is_aligned(std::uintptr_t address) { return address % 8 == 0; }

}  // namespace

void Connection::check_post(std::uint32_t flags) const {
  require(is_connected_, "it posted before CONNECTED");
  require(!is_disconnected_, "it posted after disconnect");
  require((flags & ~std::uint32_t{HEDDLE_POST_MORE}) == 0, "it posted with an unknown flag");
}

void Connection::check(Work& work) const {
  const heddle_work& given = work.arguments;
  check_post(given.flags);
  require(given.context, "it posted work without a context");
  if (work.call == Call::flush) return;
  require(given.data && given.length != 0, "it posted empty work");
  require(given.length + given.tail_length <=
              (work.call == Call::send ? transport.claimed.max_message : transport.claimed.max_transfer),
          "it posted more than max_message or max_transfer");
  require(given.tail_length == 0 || (work.call == Call::send && transport.claims(HEDDLE_CAP_TAIL) &&
                                     transport.claims(HEDDLE_CAP_ABORT) && !given.registration),
          "work has a tail that it may not have");
  const auto* const tail = static_cast<const std::byte*>(given.tail);
  work.tail.assign(tail, tail + given.tail_length);
  require(work.call != Call::atomic || (given.length == 8 && is_aligned(reinterpret_cast<std::uintptr_t>(given.data)) &&
                                        is_aligned(given.remote_address)),
          "an atomic is not on 8 aligned bytes");
  require((given.registration != nullptr) == transport.claims(HEDDLE_CAP_REGISTER_LOCAL),
          "work must have a registration with HEDDLE_CAP_REGISTER_LOCAL, and none without");
  if (!given.registration) return;

  work.registration = ledgers().registrations.find(given.registration);
  const Registration& registration = *work.registration;
  const std::size_t headroom = work.call == Call::send ? HEDDLE_SEND_HEADROOM : 0;
  require(registration.domain == transport.domain(), "work has another transport's registration");
  require(registration.covers(static_cast<std::byte*>(given.data) - headroom, headroom + given.length),
          "work lies outside its registration");
  require((registration.access & HEDDLE_ACCESS_REMOTE_ONLY) == 0, "work has a registration that is for peers only");
  require((work.call != Call::read && work.call != Call::atomic) || (registration.access & HEDDLE_ACCESS_LOCAL_WRITE),
          "work fills memory that was not registered for that");
}

heddle_result Connection::admit() {
  heddle_error error{};
  if (!is_broken_ && transport.fails(transport.options.fail_post, "a post", HEDDLE_CAUSE_OTHER, error)) {
    break_with(error);
  }
  if (is_broken_) return HEDDLE_FAILED;
  if (full_until_ && Clock::now() < *full_until_) return HEDDLE_FULL;
  if (!transport.options.full || !transport.dice.one_in(16)) return HEDDLE_OK;
  full_until_ = transport.soon();
  return HEDDLE_FULL;
}

std::uint32_t Connection::inner_flags(std::uint32_t flags) const {
  return may_hold() || transport.options.removes(ring_call) ? 0 : flags;
}

/// What is injected needs no more polling, so it cannot be held, and neither can what came before it.
heddle_result Connection::admit_injection(std::uint32_t flags) {
  check_post(flags);
  if (const heddle_result verdict = admit(); verdict != HEDDLE_OK) return verdict;
  const bool overtakes_writes = !transport.claims(HEDDLE_CAP_SEND_AFTER_WRITE);
  const auto goes_first = [&](const Work& work) {
    return work.call == Call::send || (work.call == Call::write && !overtakes_writes);
  };
  for (Work& work : held_) {
    work.is_rung |= (flags & HEDDLE_POST_MORE) == 0 || goes_first(work);
    if (goes_first(work)) work.due = {};
  }
  release_held(Clock::now());
  return std::ranges::any_of(held_, goes_first) ? HEDDLE_FULL : HEDDLE_OK;
}

heddle_result Connection::inject(heddle_header header, const void* payload, std::size_t length, std::uint32_t flags) {
  require(sizeof header + length <= transport.claimed.max_inject, "it injected more than max_inject");
  if (const heddle_result verdict = admit_injection(flags); verdict != HEDDLE_OK) return verdict;
  return transport.inner.inject(handle, header, payload, length, inner_flags(flags));
}

heddle_result Connection::inject_write(const void* data, std::size_t length, std::uint64_t address, std::uint64_t key,
                                       std::uint32_t flags) {
  require(length != 0 && length <= transport.claimed.max_inject_write,
          "it injected an empty write, or more than max_inject_write");
  if (const heddle_result verdict = admit_injection(flags); verdict != HEDDLE_OK) return verdict;
  return transport.inner.inject_write(handle, data, length, address, key, inner_flags(flags));
}

Time Connection::departure(Call call) {
  const Options& options = transport.options;
  const bool is_overtaken = call == Call::write && options.removes(HEDDLE_CAP_SEND_AFTER_WRITE);
  if (is_overtaken || options.removes(HEDDLE_CAP_SENDER_FREE)) {
    return transport.dice.one_in(is_overtaken ? 1 : 2) ? transport.soon() : Time{};
  }
  return transport.maybe_soon();
}

heddle_result Connection::post(Work work) {
  check(work);
  const heddle_result verdict = admit();
  // A device may also accept work on a connection that is broken, and give it back later.
  if (verdict == HEDDLE_FULL || (verdict == HEDDLE_FAILED && transport.dice.one_in(2))) return verdict;
  if (held_.size() >= most_held && may_hold()) return HEDDLE_FULL;
  if (work.call == Call::send) {
    std::memset(static_cast<std::byte*>(work.arguments.data) - HEDDLE_SEND_HEADROOM, 0xa5, HEDDLE_SEND_HEADROOM);
  }
  const auto added = held_.insert(held_.end(), std::move(work));
  added->position = added;
  if (is_broken_) {
    return_held();
  } else if (may_hold()) {
    added->due = departure(added->call);
    added->is_rung = false;
    if ((added->arguments.flags & HEDDLE_POST_MORE) == 0 || transport.options.removes(ring_call)) ring();
  } else if (const heddle_result result = forward(added); result != HEDDLE_OK) {
    held_.erase(added);
    return result;
  }
  return HEDDLE_OK;
}

void Connection::ring() {
  require(!is_disconnected_, "it rang after disconnect");
  for (Work& work : held_) work.is_rung = true;
  release_held(Clock::now());
  if (!may_hold() && transport.inner.ring) transport.inner.ring(handle);
}

/// Returns whether any has gone.
bool Connection::release_held(Time now) {
  const std::size_t before = held_.size();
  bool holds_send = false;
  bool holds_write = false;
  for (auto next = held_.begin(); next != held_.end();) {
    const auto work = next++;
    const bool follows_writes =
        work->call == Call::flush || (work->call == Call::send && transport.claims(HEDDLE_CAP_SEND_AFTER_WRITE));
    const bool follows_sends = work->call == Call::flush || work->call == Call::send;
    if (!work->is_rung || work->due > now || (follows_sends && holds_send) || (follows_writes && holds_write)) {
      holds_send |= work->call == Call::send;
      holds_write |= work->call == Call::write;
    } else if (forward(work) != HEDDLE_OK) {
      break;  // the inner provider wakes us when it has room, or says why it never will
    }
  }
  return held_.size() != before;
}

heddle_result Connection::forward(std::list<Work>::iterator work) {
  require(!work->registration || !work->registration->is_dropped, "it deregistered memory that work was using");
  const heddle_provider& inner = transport.inner;
  heddle_work ours = work->arguments;
  ours.context = &*work;
  ours.flags = inner_flags(ours.flags);
  const bool is_registered = work->registration && transport.inner_can(HEDDLE_CAP_REGISTER_LOCAL);
  ours.registration = is_registered ? work->registration->inner : nullptr;
  const heddle_result result = [&] {
    switch (work->call) {
      case Call::send: return inner.send(handle, &ours);
      case Call::write: return inner.write(handle, &ours);
      case Call::read: return inner.read(handle, &ours);
      case Call::atomic: return inner.atomic(handle, &ours, work->atomic_kind, work->operand, work->expected);
      case Call::flush: return inner.flush(handle, ours.context);
      case Call::proof: break;
    }
    const bool needs_registration = transport.inner_can(HEDDLE_CAP_REGISTER_LOCAL);
    const heddle_work proof{.data = &transport.anchor,
                            .length = 1,
                            .registration = needs_registration ? transport.anchor_registration : nullptr,
                            .remote_address = peer_anchor_.remote_address,
                            .remote_key = peer_anchor_.remote_key,
                            .context = ours.context};
    return inner.read(handle, &proof);
  }();
  if (result == HEDDLE_OK) posted_.splice(posted_.end(), held_, work);
  return result;
}

}  // namespace heddle::unruly
