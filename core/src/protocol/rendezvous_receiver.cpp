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
  const State& state = receive.get<State>();
  const Posting result = link_.stream.send(state.answer, state.send, {}, &receive);
  if (result == Posting::posted) backlog_.drain(receive);
  return result;
}

bool RendezvousReceiver::prepare(Request& receive, const wire::Offer& offer) noexcept {
  receive.start_work();
  backlog_.add_receive(receive, *this);
  const std::size_t length = std::min<std::uint64_t>(receive.buffer.length, offer.length);
  if (!receive.buffer.pieces.empty()) [[unlikely]]
    return prepare_pieces(receive, length, offer.pullable != 0);
  if (length == 0 || !offer.pullable || !may_lend(receive)) return check_once(receive, length, true, "receive");
  return register_once(receive, length, HEDDLE_ACCESS_LOCAL_WRITE, "receive");
}

[[gnu::noinline]] bool RendezvousReceiver::prepare_pieces(Request& receive, std::size_t length,
                                                          bool is_pullable) noexcept {
  return (length != 0 && is_pullable && card_reaches(receive, HEDDLE_ACCESS_LOCAL_WRITE)) ||
         prepare_to_copy(receive, length, true, "receive");
}

void RendezvousReceiver::accept(Request& receive, Tag tag, const wire::Offer& offer) noexcept {
  receive.started = true;
  receive.buffer.length = note_match(receive, {tag, offer.length, link_.id, offer.immediate});
  receive.emplace<State>() = {offer.request, {offer.address, offer.key}, wire::Kind::release, {}};
  if (receive.buffer.length == 0) return release_sender(receive);
  const bool pulls = offer.pullable && may_lend(receive);
  receive.step = pulls ? pulling : asking;
  if (pulls && link_.outbox.is_empty(Outbox::service)) pull(receive);
  if (receive.step != awaiting_pull) link_.outbox.enqueue(receive, pulls ? Outbox::service : Outbox::control);
}

void RendezvousReceiver::refuse(const wire::Offer& offer) noexcept { link_.answer(wire::Kind::refuse, offer.request); }

Posting RendezvousReceiver::post(Request& receive) noexcept {
  if (receive.step == pulling) return pull(receive);
  return receive.step == asking ? ask(receive) : answer(receive);
}

void RendezvousReceiver::on_work_done(Request& receive) noexcept {
  if (receive.step != awaiting_pull) return;
  receive.is_giving_up ? end_before_answer(receive) : release_sender(receive);
}

/// The sender sees nothing of a pull, and would take a long one for a peer that is stuck.
void RendezvousReceiver::on_piece_pulled(Request& receive) noexcept {
  if (receive.step > awaiting_pull) return;
  ++pieces_;
  auto& state = receive.get<State>();
  const Clock::time_point now = Clock::now();
  if (state.told_at == Clock::time_point{}) state.told_at = now;
  constexpr std::chrono::milliseconds between_reports(200);
  if (now - state.told_at < between_reports) return;
  state.told_at = now;
  link_.outbox.notify_dispensable(wire::Kind::pulling, state.send);
}

/// No more data will come. The receive ends only once the sender's answer is on its way, since its caller may then stop
/// making progress.
inline void RendezvousReceiver::release_sender(Request& receive) noexcept {
  index_.forget(receive);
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
  if (result != Posting::posted) return result;
  index_.forget(receive);
  park(receive, awaiting_data);
  return result;
}

bool RendezvousReceiver::on_data(std::uint64_t id, Bytes data) noexcept {
  Request* receive = named(id, awaiting_data);
  if (!receive) return false;
  if (store_data(receive, data)) backlog_.finish(*receive);
  return true;
}

void RendezvousReceiver::on_cut(std::uint64_t id) noexcept {
  Request* receive = named(id, awaiting_data);
  if (!receive) return reject_unless_given_up("it cut short a message that was not asked for");
  if (!receive->is_draining) cut_short(*receive, withdrawal(link_, receive->received.length));
}

std::optional<std::uint64_t> RendezvousReceiver::unanswered_send(Request& receive) noexcept {
  return receive.step < awaiting_data ? std::optional(receive.get<State>().send) : std::nullopt;
}

/// If the offer has been answered, or its last piece is being pulled, the sender will soon hear of that instead.
void RendezvousReceiver::on_recall(std::uint64_t send) {
  Request* receive = index_.find(backlog_.receives(), send);
  if (!receive || receive->step == awaiting_pull) return;
  stop_taking(*receive, withdrawal(link_, receive->received.length), wire::Kind::dropped);
}

/// The sender may deregister its buffer once it has the answer, so that waits for the pieces that are being pulled.
void RendezvousReceiver::stop_taking(Request& receive, const Status& why, wire::Kind answer) noexcept {
  receive.status = why;
  receive.status_is_final = true;
  receive.get<State>().answer = answer;
  park(receive, awaiting_pull);
  link_.outbox.schedule();
  if (receive.in_flight == 0) end_before_answer(receive);
}

void RendezvousReceiver::end_before_answer(Request& receive) noexcept {
  index_.forget(receive);
  link_.outbox.notify(receive.get<State>().answer, receive.get<State>().send);
  backlog_.finish(receive);
}

void RendezvousReceiver::let_go(Request& receive, const Status& why) noexcept {
  // A short message is an offer only for lack of budget. It would not have been lost if it had come whole.
  const bool is_short = receive.received.length < link_.max_message;
  if (is_short && (receive.step == asking || receive.step == awaiting_data)) return;
  end_without_peer(receive, why);
}

void RendezvousReceiver::end_without_peer(Request& receive, const Status& why) noexcept {
  if (receive.step == pulling || receive.step == asking) return stop_taking(receive, why, wire::Kind::refuse);
  if (receive.step == releasing && !receive.is_draining) return end_before_answer(receive);
  if (receive.step != awaiting_data || receive.is_draining) return give_up_on_copies(receive, why);
  link_.has_given_up = true;
  link_.outbox.notify(wire::Kind::stop, receive.get<State>().send);
  cut_short(receive, why);
}

}  // namespace heddle::detail
