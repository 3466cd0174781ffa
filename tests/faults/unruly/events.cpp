// The way back, and a connection's life. Notices keep their order, work comes back in any, and RELEASED is last.
#include <algorithm>
#include <cstring>

#include "connection.hpp"

namespace heddle::unruly {
namespace {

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

}  // namespace heddle::unruly
