#include "protocol/rendezvous_receiver.hpp"

#include "match/delivery.hpp"

namespace heddle::detail {

[[gnu::always_inline]] inline Posting RendezvousReceiver::pull(Request& receive) noexcept {
  const Remote remote = receive.get<State>().remote;
  const Posting result = is_usable_in_place(link_, receive) ? post_in_place(link_, receive, remote, false)
                                                            : post_through_staging(link_, receive, remote, false);
  if (receive.buffer.left() == 0) park(receive, awaiting_pull);
  return result;
}

[[gnu::always_inline]] inline Posting RendezvousReceiver::answer(Request& receive) noexcept {
  const bool refuses = receive.step == refusing;
  const wire::Kind kind = refuses ? wire::Kind::refuse : wire::Kind::release;
  const Posting result = link_.stream.send(kind, receive.get<State>().send, {}, &receive);
  if (result != Posting::posted) return result;
  if (refuses) link_.credits().let_go(wire::message_overhead);
  backlog_.drain(receive);
  return result;
}

bool RendezvousReceiver::prepare(Request& receive, const wire::Offer& offer) noexcept {
  receive.start_work();
  backlog_.add_incoming(receive, *this);
  const std::size_t length = std::min<std::uint64_t>(receive.buffer.length, offer.length);
  if (length == 0 || !offer.pullable || !may_lend(receive)) return check_once(receive, length, true, "receive");
  return register_once(receive, length, HEDDLE_ACCESS_LOCAL_WRITE, "receive");
}

void RendezvousReceiver::accept(Request& receive, Tag tag, const wire::Offer& offer) noexcept {
  receive.started = true;
  receive.buffer.length = note_match(receive, {tag, offer.length, link_.id});
  receive.emplace<State>() = {offer.request, {offer.address, offer.key}};
  if (receive.buffer.length == 0) return release_sender(receive);
  const bool pulls = offer.pullable && may_lend(receive);
  receive.step = pulls ? pulling : asking;
  if (pulls && link_.outbox.is_empty(Outbox::service)) pull(receive);
  if (receive.step != awaiting_pull) link_.outbox.enqueue(receive, pulls ? Outbox::service : Outbox::control);
}

void RendezvousReceiver::refuse(const wire::Offer& offer) noexcept {
  if (begin_answer(refusing, offer.request)) link_.outbox.pump();
}

bool RendezvousReceiver::begin_answer(Step step, std::uint64_t send) noexcept {
  Request* answer = backlog_.begin_answer(*this);
  if (!answer) return false;
  answer->step = step;
  answer->emplace<State>().send = send;
  link_.outbox.enqueue(*answer, Outbox::control);
  return true;
}

Posting RendezvousReceiver::post(Request& receive) noexcept {
  if (receive.step == pulling) return pull(receive);
  return receive.step == asking ? ask(receive) : answer(receive);
}

void RendezvousReceiver::on_work_done(Request& receive) noexcept {
  if (receive.step == awaiting_pull) release_sender(receive);
}

/// The data is all here. The receive ends only once the sender's release is on its way, since its caller may then stop
/// making progress.
inline void RendezvousReceiver::release_sender(Request& receive) noexcept {
  receive.status_is_final = true;
  receive.buffer.data = nullptr;
  receive.buffer.lease.reset();
  receive.step = releasing;
  if (!link_.outbox.is_empty(Outbox::control) || answer(receive) != Posting::posted)
    link_.outbox.enqueue(receive, Outbox::control);
}

Posting RendezvousReceiver::ask(Request& receive) noexcept {
  const wire::Ask ask{.request = receive.id, .length = receive.buffer.length};
  const Posting result = link_.stream.send(wire::Kind::ask, receive.get<State>().send, bytes_of(ask));
  if (result == Posting::posted) park(receive, awaiting_data);
  return result;
}

bool RendezvousReceiver::on_data(std::uint64_t id, Bytes data) noexcept {
  Request* receive = named(id, awaiting_data);
  if (!receive) return false;
  if (store_data(receive, data)) backlog_.finish(*receive);
  return true;
}

/// A receive that has all its data succeeds, and leaves the sender's release to follow.
void RendezvousReceiver::time_out(Request& receive, const Status& why) noexcept {
  if (receive.step != releasing || link_.is_stopped) return Protocol::time_out(receive, why);
  const bool is_posted = receive.is_draining;
  const std::uint64_t send = receive.get<State>().send;
  link_.lane.forget_waiter(receive);
  backlog_.finish(receive);
  if (!is_posted) begin_answer(releasing, send);
}

}  // namespace heddle::detail
