// Unless the core was promised HEDDLE_CAP_SENDER_FREE, work waits here for its ring and its time, and may be overtaken
// by whatever the ABI does not put behind it. Notices keep their order, work comes back in any, and RELEASED is last.
#include <algorithm>
#include <cstring>

#include "connection.hpp"

namespace heddle::unruly {
namespace {

using Call = Work::Call;

constexpr std::size_t most_held = 64;
// Without HEDDLE_CAP_ABORT, the peer can reach our memory for this long after RELEASED.
constexpr std::chrono::milliseconds afterlife(100);

}  // namespace

heddle_result Connection::connect(const heddle_address& peer, heddle_error& error) {
  require(!std::exchange(has_called_connect_, true) && !is_disconnected_, "it connected twice, or after disconnect");
  require(peer.length <= HEDDLE_MAX_ADDRESS, "it passed on an address that is too long");
  if (transport.fails(transport.options.fail_connect, "connect", HEDDLE_CAUSE_OTHER, error)) return HEDDLE_FAILED;
  if (heddle_error later{}; transport.fails(transport.options.fail_link, "the link", HEDDLE_CAUSE_PEER_LOST, later)) {
    break_with(later);
    return HEDDLE_OK;
  }
  heddle_address address = peer;
  // One that is too short is for the inner provider to refuse.
  if (address.length >= sizeof peer_anchor_) {
    address.length -= sizeof peer_anchor_;
    std::memcpy(&peer_anchor_, address.bytes + address.length, sizeof peer_anchor_);
  }
  return transport.inner.connect(handle, &address, &error);
}

/// Without HEDDLE_CAP_ABORT, work that has gone out comes back only when the peer answers or dies.
void Connection::disconnect() {
  require(!std::exchange(is_disconnected_, true), "it disconnected twice");
  std::erase_if(notices_, [](const Notice& notice) { return notice.kind != HEDDLE_EVENT_MESSAGE; });
  release_at_ = transport.maybe_soon();
  const bool lingers = transport.inner_can(HEDDLE_CAP_ABORT) && !transport.claims(HEDDLE_CAP_ABORT);
  if (!lingers || !is_connected_ || is_broken_) cut();
  return_held();
}

void Connection::cut() {
  if (std::exchange(is_cut_, true)) return;
  cut_at_.reset();
  return_held();
  transport.inner.disconnect(handle);
}

void Connection::break_with(const heddle_error& error) {
  if (std::exchange(is_broken_, true)) return;
  return_held();
  is_disconnected_ ? cut() : add_notice(HEDDLE_EVENT_FAILED, transport.maybe_soon(), &error, sizeof error);
}

void Connection::finish(std::list<Work>& from, std::list<Work>::iterator work, bool succeeded) {
  work->has_succeeded = succeeded;
  work->due = transport.maybe_soon();
  finished_.splice(finished_.end(), from, work);
}

void Connection::return_held() {
  for (auto next = held_.begin(); next != held_.end();) {
    const auto work = next++;
    if (work->call != Work::Call::proof || is_broken_ || is_cut_) finish(held_, work, false);
  }
}

void Connection::move_on(Time now) {
  if (cut_at_ && *cut_at_ <= now) cut();
  release_held(now);
}

void Connection::add_notice(heddle_event_kind kind, Time due, const void* data, std::size_t length) {
  const std::size_t padding = kind == HEDDLE_EVENT_MESSAGE ? transport.dice.below(8) : 0;
  Notice& notice = notices_.emplace_back(Notice{kind, due, std::vector<std::byte>(padding + length), padding});
  if (length != 0) std::memcpy(notice.bytes.data() + padding, data, length);
}

void Connection::note_work(Work& work, bool succeeded) {
  if (work.call != Work::Call::write || !succeeded || !transport.proves_writes()) {
    return finish(posted_, work.position, succeeded);
  }
  work.call = Work::Call::proof;
  held_.splice(held_.end(), posted_, work.position);
  if (is_broken_ || is_cut_) return_held();
}

void Connection::note(const heddle_event& event) {
  switch (static_cast<heddle_event_kind>(event.kind)) {
    case HEDDLE_EVENT_MESSAGE:
      if (is_broken_ || is_disconnected_) return;
      return add_notice(HEDDLE_EVENT_MESSAGE, transport.message_time(), event.data, event.length);
    case HEDDLE_EVENT_CONNECTED:
      if (is_broken_ || is_disconnected_) return;
      return add_notice(HEDDLE_EVENT_CONNECTED, transport.maybe_soon(), nullptr, 0);
    case HEDDLE_EVENT_COMPLETED:
    case HEDDLE_EVENT_RETURNED:
      return note_work(*static_cast<Work*>(const_cast<void*>(event.data)), event.kind == HEDDLE_EVENT_COMPLETED);
    case HEDDLE_EVENT_FAILED: return break_with(*static_cast<const heddle_error*>(event.data));
    case HEDDLE_EVENT_CONTROL:  // only from a provider that takes the socket, which this does not wrap
    case HEDDLE_EVENT_OUTAGE:
    case HEDDLE_EVENT_MOVED: return;
    case HEDDLE_EVENT_RELEASED: is_inner_released_ = true;
  }
}

bool Connection::may_report(const Work& work) const {
  return work.has_succeeded || knows_of_failure_ || is_disconnected_;
}

bool Connection::may_release() const {
  return is_disconnected_ && !is_released_ && (is_inner_released_ || !is_cut_) && held_.empty() && posted_.empty() &&
         finished_.empty() && notices_.empty();
}

bool Connection::report(Time now, heddle_event& event) {
  event = {.owner = owner_};
  const auto work =
      std::ranges::find_if(finished_, [&](const Work& each) { return each.due <= now && may_report(each); });
  const bool has_notice = !notices_.empty() && notices_.front().due <= now;
  if (work != finished_.end() && (!has_notice || notices_.front().kind == HEDDLE_EVENT_FAILED)) {
    require(!work->registration || !work->registration->is_dropped, "it deregistered memory that work was using");
    require(work->tail.empty() || std::memcmp(work->tail.data(), work->arguments.tail, work->tail.size()) == 0,
            "it let a send end before its tail came back");
    event.kind = work->has_succeeded ? HEDDLE_EVENT_COMPLETED : HEDDLE_EVENT_RETURNED;
    event.data = work->arguments.context;
    finished_.erase(work);
  } else if (has_notice) {
    Notice& notice = notices_.front();
    is_connected_ |= notice.kind == HEDDLE_EVENT_CONNECTED;
    knows_of_failure_ |= notice.kind == HEDDLE_EVENT_FAILED;
    event.kind = notice.kind;
    event.length = static_cast<std::uint32_t>(notice.bytes.size() - notice.padding);
    event.data = transport.lend(std::move(notice.bytes)) + notice.padding;
    notices_.pop_front();
  } else if (may_release() && release_at_ <= now) {
    event.kind = HEDDLE_EVENT_RELEASED;
    is_released_ = true;
    if (!is_cut_) cut_at_ = now + afterlife;
    ledgers().connections.remove(this);
  } else {
    return false;
  }
  return true;
}

Time Connection::next_turn(Time now) {
  // Either may let a post succeed that was refused.
  if (release_held(now)) return now;
  if (full_until_ && *full_until_ <= now) return *std::exchange(full_until_, std::nullopt);

  Time next = std::min(full_until_.value_or(Time::max()), cut_at_.value_or(Time::max()));
  if (!notices_.empty()) next = std::min(next, notices_.front().due);
  if (may_release()) next = std::min(next, release_at_);
  for (const Work& work : held_) {
    if (work.is_rung && work.due > now) next = std::min(next, work.due);
  }
  for (const Work& work : finished_) {
    if (may_report(work)) next = std::min(next, work.due);
  }
  return next;
}

void Connection::check_post(std::uint32_t flags) const {
  require(is_connected_, "it posted before CONNECTED");
  require(!is_disconnected_, "it posted after disconnect");
  require((flags & ~std::uint32_t{HEDDLE_POST_MORE}) == 0, "it posted with an unknown flag");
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

heddle_result Connection::inject_pair(heddle_header header, const void* first, std::size_t first_length,
                                      const void* second, std::size_t second_length) {
  require(sizeof header + first_length + second_length <= transport.claimed.max_inject,
          "it injected a pair of more than max_inject");
  if (const heddle_result verdict = admit_injection(0); verdict != HEDDLE_OK) return verdict;
  return transport.inner.inject_pair(handle, header, first, first_length, second, second_length);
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
  check_post(work.arguments.flags);
  check_work(work, transport);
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
