#include "protocol/rendezvous_sender.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace heddle::detail {

[[gnu::always_inline]] inline Posting RendezvousSender::post_offer(Request& send, wire::Kind kind, std::uint64_t word,
                                                                   Bytes header, std::size_t cost) noexcept {
  const Buffer& buffer = send.buffer;
  wire::Offer offer{.request = send.id, .length = buffer.length};
  if (buffer.lease) {
    offer.address = buffer.lease.remote_address();
    offer.key = buffer.lease.remote_key();
    offer.pullable = 1;
  }
  const Posting result = link_.stream.send(kind, word, {bytes_of(offer), header}, nullptr, cost);
  if (result != Posting::posted) return result;
  link_.credits().spend_offer();
  send.driver = this;
  send.is_lent = true;
  park(send, offered);
  return result;
}

[[gnu::always_inline]] inline Posting RendezvousSender::lend_and_offer(Request& send, wire::Kind kind,
                                                                       std::uint64_t word, Bytes header,
                                                                       std::size_t cost) noexcept {
  if (!link_.credits().can_spend(cost) || !link_.credits().can_offer()) return Posting::wait;
  const std::size_t length = send.buffer.length;
  const bool is_usable = length != 0 && may_lend(send) ? register_once(send, length, HEDDLE_ACCESS_REMOTE_READ, "send")
                                                       : check_once(send, length, false, "send");
  return is_usable ? post_offer(send, kind, word, header, cost) : Posting::posted;
}

Posting RendezvousSender::offer(Request& send, Tag tag) noexcept {
  return lend_and_offer(send, wire::Kind::offer, tag, {}, 0);
}

Posting RendezvousSender::offer_active(Request& send, std::uint64_t word) noexcept {
  const std::size_t cost = wire::cost_of(send.header.size() + sizeof(wire::Offer));
  return lend_and_offer(send, wire::Kind::active_offer, word, send.header, cost);
}

Posting RendezvousSender::offer_copy(Request& send, Tag tag) noexcept {
  if (!link_.credits().can_offer()) return Posting::wait;
  if (send.buffer.length > link_.info.fragment_size && !check_once(send, send.buffer.length, false, "send"))
    return Posting::posted;
  return post_offer(send, wire::Kind::offer, tag, {}, 0);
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
  if (send->in_flight == 0) [[likely]]
    return backlog_.finish_unqueued(*send);
  // It is a notification, whose put has yet to end.
  send->step = ending;
  backlog_.drain(*send);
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
  link_.outbox.notify(wire::Kind::recall, send.id);
  send.status = why;
  send.status_is_final = true;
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
    if (send) backlog_.finish(*send);
    return;
  }
  send->buffer.lease.reset();
  send->buffer.length = ask.length;
  send->is_lent = false;
  send->step = streaming;
  send->emplace<State>().receive = ask.request;
  link_.outbox.enqueue(*send, Outbox::service);
}

Posting RendezvousSender::post(Request& send) noexcept {
  const std::size_t size = std::min(send.buffer.left(), link_.info.fragment_size);
  const Posting result = link_.stream.send(wire::Kind::data, send.get<State>().receive, send.buffer.next(size), &send);
  if (result == Posting::posted) note_copied(send, size);
  return result;
}

}  // namespace heddle::detail
