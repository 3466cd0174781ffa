#include "protocol/rendezvous_sender.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "bond/bond.hpp"

namespace heddle::detail {

[[gnu::always_inline]] inline Posting RendezvousSender::post_offer(Request& send, const Envelope& envelope) noexcept {
  const Lease& lease = send.buffer.lease;
  wire::Offer offer{.request = send.id, .length = send.buffer.length, .immediate = envelope.immediate};
  if (lease) {
    offer.address = send.has_window ? Window::of(lease).handle->remote_address : lease.remote_address();
    offer.key = send.has_window ? Window::of(lease).handle->remote_key : lease.remote_key();
    offer.pullable = 1;
  }
  const Posting result =
      link_.stream.send(envelope.kind, envelope.word, {bytes_of(offer), envelope.header}, nullptr, envelope.cost);
  if (result != Posting::posted) return send.has_window ? offer_later(send, envelope, result) : result;
  link_.credits().spend_offer();
  send.driver = this;
  send.is_lent = true;
  park(send, offered);
  return result;
}

/// It keeps its place in the queue, but can no longer be withdrawn at once.
Posting RendezvousSender::offer_later(Request& send, const Envelope& envelope, Posting why) noexcept {
  if (send.step == offering) return why;  // `envelope` is then its state
  send.emplace<Envelope>() = envelope;
  send.driver = this;
  send.step = offering;
  send.started = true;
  return why;
}

[[gnu::always_inline]] inline Posting RendezvousSender::lend_and_offer(Request& send,
                                                                       const Envelope& envelope) noexcept {
  if (!link_.credits().can_spend(envelope.cost) || !link_.credits().can_offer()) return Posting::wait;
  const MutableBytes memory(send.buffer.data, send.buffer.length);
  const bool lends = !memory.empty() && (may_lend(send) || card_reaches(send, HEDDLE_ACCESS_REMOTE_READ));
  if (lends && !send.is_checked &&
      link_.rail().memory().lend_for_window(memory, link_.info.copy_limit, send.buffer.lease)) {
    const Lane::Opening opening = link_.lane.open_window(memory, HEDDLE_ACCESS_REMOTE_READ, send.buffer.lease);
    if (opening == Lane::Opening::full) return Posting::retry;
    send.has_window = send.is_checked = opening == Lane::Opening::opened;
  }
  const bool is_usable = lends ? register_once(send, memory.size(), HEDDLE_ACCESS_REMOTE_READ, "send")
                               : prepare_to_copy(send, memory.size(), false, "send");
  if (!is_usable || (link_.bond && !lend_on_every_lane(send))) return Posting::posted;
  return post_offer(send, envelope);
}

/// False if the connection has stopped.
[[gnu::noinline]] bool RendezvousSender::lend_on_every_lane(Request& send) noexcept {
  Lease& lease = send.buffer.lease;
  if (!lease) return true;
  const heddle_window* const window = send.has_window ? Window::of(lease).handle : nullptr;
  const RemoteName name = window ? RemoteName{window->remote_address, window->remote_key}
                                 : RemoteName{lease.remote_address(), lease.remote_key()};
  send.has_window = true;
  return link_.bond->exports().adopt({.memory = {send.buffer.data, send.buffer.length}}, lease, window != nullptr,
                                     name);
}

Posting RendezvousSender::offer(Request& send, Tag tag, std::uint32_t immediate) noexcept {
  return lend_and_offer(send, {wire::Kind::offer, immediate, tag, {}, 0});
}

Posting RendezvousSender::offer_active(Request& send, std::uint64_t word) noexcept {
  const std::size_t cost = wire::cost_of(send.header.size() + sizeof(wire::Offer));
  return lend_and_offer(send, {wire::Kind::active_offer, 0, word, send.header, cost});
}

/// A window is closed by a child. False if the connection has stopped instead, and the send is out of our hands.
inline bool RendezvousSender::end_lending(Request& send) noexcept {
  send.is_lent = false;
  if (!send.has_window) {
    send.buffer.lease.reset();
    return true;
  }
  Request* const closing = closer_.close(send, send.buffer.lease);
  if (!closing) [[unlikely]]
    return false;
  send.has_window = false;
  send.companion = closing;
  return true;
}

Posting RendezvousSender::offer_copy(Request& send, Tag tag, std::uint32_t immediate) noexcept {
  if (needs_card(send.buffer)) return offer(send, tag, immediate);
  if (!link_.credits().can_offer()) return Posting::wait;
  if (send.buffer.length > link_.info.fragment_size && !check_once(send, send.buffer.length, false, "send"))
    return Posting::posted;
  return post_offer(send, {wire::Kind::offer, immediate, tag, {}, 0});
}

/// An answer has named no send. False if none was due.
bool RendezvousSender::take_orphan() noexcept {
  if (orphans_ == 0) return false;
  --orphans_;
  return true;
}

Status RendezvousSender::refusal(const Request& send) const noexcept {
  return failure(Code::refused, "{} refused a payload of {} bytes, or gave up receiving it", link_.info.peer_address,
                 send.buffer.length);
}

void RendezvousSender::on_answer(std::uint64_t id, wire::Kind answer) noexcept {
  link_.credits().note_offer_answered();
  Request* send = named(id, offered);
  if (!send) [[unlikely]]
    return take_orphan() ? void() : link_.reject("it released a message that was not offered");
  if (send->is_giving_up) [[unlikely]] {
    if (answer == wire::Kind::release) send->status = {};
  } else if (answer != wire::Kind::release) [[unlikely]] {
    if (answer == wire::Kind::dropped) return link_.reject("it dropped a message that was not recalled");
    send->status = refusal(*send);
  }
  if (send->in_flight == 0 && !send->has_window) return backlog_.finish_unqueued(*send);
  // It has a window to close, or is a notification whose put has yet to end.
  send->status_is_final |= send->has_window;
  end(*send);
}

/// No more is heard from the peer, or sent to it.
inline void RendezvousSender::end(Request& send) noexcept {
  send.step = ending;
  // With nothing else to post, it needs no child to close its window, unless the provider is full.
  if (send.has_window && link_.lane.close_window(send)) {
    send.has_window = send.is_lent = false;
  } else if (!end_lending(send)) {
    return;
  }
  backlog_.drain(send);
}

void RendezvousSender::on_stop(std::uint64_t id) noexcept {
  // All of it may have been sent already.
  Request* send = named(id, streaming);
  if (send && !send->is_draining) cut_short(*send, refusal(*send));
}

void RendezvousSender::let_go(Request& send, const Status& why) noexcept {
  if (send.is_draining) return;
  if (send.step == streaming) {
    link_.outbox.notify(wire::Kind::cut, send.get<State>().receive);
    return cut_short(send, why);
  }
  send.status = why;
  send.status_is_final = true;
  if (send.step == offering) {
    link_.outbox.schedule();
    return end(send);
  }
  link_.outbox.notify(wire::Kind::recall, send.id);
  // An empty message needs no more of its sender, so only the answer can say that a cancel came in time.
  if (send.buffer.lease || (send.buffer.length == 0 && why.code() == Code::cancelled)) return;
  ++orphans_;
  send.step = ending;
  backlog_.drain(send);
}

void RendezvousSender::on_ask(std::uint64_t id, const wire::Ask& ask) noexcept {
  link_.credits().note_offer_answered();
  Request* send = named(id, offered);
  if (send ? ask.length == 0 || ask.length > send->buffer.length : !take_orphan()) {
    return link_.reject("it asked for data that was not offered");
  }
  if (!send || send->is_giving_up) {
    link_.outbox.notify(wire::Kind::cut, ask.request);
    if (send) end(*send);
    return;
  }
  if (!end_lending(*send)) return;
  send->buffer.length = ask.length;
  send->step = streaming;
  send->emplace<State>().receive = ask.request;
  link_.outbox.enqueue(*send, Outbox::service);
}

Posting RendezvousSender::post(Request& send) noexcept {
  if (send.step == offering) return post_offer(send, send.get<Envelope>());
  if (needs_card(send.buffer)) [[unlikely]] {
    let_go(send, why_no_card(send, "the receiver's buffer is one that its card cannot fill"));
    return Posting::posted;
  }
  const std::optional<Body> body = next_body(send, link_.info.fragment_size);
  if (!body) return Posting::retry;
  const Posting result = link_.stream.send(wire::Kind::data, send.get<State>().receive, *body, &send);
  if (result == Posting::posted) note_copied(send, body->size());
  return result;
}

}  // namespace heddle::detail
