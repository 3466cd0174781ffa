// Tagged sends. A short one travels whole. A long one is offered, and once a receive matches it, either
//
//     the receiver pulls it and sends `release`, or, where the sender did not register it,
//     the receiver sends `ask`, and the sender streams it as `data`.
#include "protocol/channel.hpp"

namespace heddle::detail {

Ticket Channel::queue_send(Tag tag, Bytes data) noexcept {
  if (Status refusal = admission(engine_.tuning().backlog); !refusal.ok()) return engine_.ended(std::move(refusal));
  Request* request = begin_outgoing(Step::send, writable_view(data));
  if (request) {
    request->match.tag = tag;
    enqueue(*request, Step::send);
    pump();
  }
  return engine_.ticket(request);
}

Channel::Outcome Channel::send_eager(Request& request) noexcept {
  const Outcome outcome = transmit(wire::Kind::eager, request.match.tag, {request.data, request.length}, &request,
                                   request.length + wire::message_overhead);
  if (outcome == Outcome::posted) note_copied(request, request.length);
  return outcome;
}

Channel::Outcome Channel::send_offer(Request& request) noexcept {
  if (!credits_.can_spend(wire::message_overhead)) return Outcome::wait;
  if (info_.one_sided && request.length != 0 &&
      !register_once(request, request.length, HEDDLE_ACCESS_REMOTE_READ, "send")) {
    return Outcome::posted;
  }
  wire::Offer offer{.request = request.id, .length = request.length};
  if (request.lease) {
    offer.address = request.lease.remote_address();
    offer.key = request.lease.remote_key();
    offer.pullable = 1;
  }
  const Outcome outcome =
      transmit(wire::Kind::offer, request.match.tag, wire::bytes_of(offer), nullptr, wire::message_overhead);
  if (outcome == Outcome::posted) park(request, Step::lent);
  return outcome;
}

bool Channel::prepare_for_offer(Request& receive, const wire::Offer& offer) noexcept {
  const std::size_t length = std::min<std::uint64_t>(receive.length, offer.length);
  if (length == 0 || !offer.pullable || !info_.one_sided) return true;
  return register_once(receive, length, HEDDLE_ACCESS_LOCAL_WRITE, "receive");
}

void Channel::accept_offer(Request& receive, Tag tag, const wire::Offer& offer) noexcept {
  adopt_receive(receive);
  receive.started = true;
  receive.length = note_match(receive, id_, tag, offer.length);
  receive.peer_request = offer.request;
  receive.remote_address = offer.address;
  receive.remote_key = offer.key;
  if (receive.length == 0) return finish_pull(receive);
  enqueue(receive, offer.pullable && info_.one_sided ? Step::pull : Step::ask_for_data);
}

Channel::Outcome Channel::ask_for_data(Request& receive) noexcept {
  const wire::Ask ask{.request = receive.id, .length = receive.length};
  const Outcome outcome = transmit(wire::Kind::ask, receive.peer_request, wire::bytes_of(ask));
  if (outcome == Outcome::posted) park(receive, Step::await_data);
  return outcome;
}

/// The data is all here. The receive ends only once the sender's release is on its way, since its caller may then stop
/// making progress.
void Channel::finish_pull(Request& receive) noexcept {
  receive.settled = true;
  receive.data = nullptr;
  receive.lease.reset();
  enqueue(receive, Step::release_sender);
}

Channel::Outcome Channel::release_sender(Request& receive) noexcept {
  const Outcome outcome = transmit(wire::Kind::release, receive.peer_request, {}, &receive);
  if (outcome == Outcome::posted) drain(receive);
  return outcome;
}

void Channel::on_ask(std::uint64_t id, const wire::Ask& ask) noexcept {
  Request* request = named_request(id, Step::lent);
  if (!request || ask.length == 0 || ask.length > request->length)
    return reject("it asked for data that was not offered");
  request->lease.reset();
  request->peer_request = ask.request;
  request->length = ask.length;
  enqueue(*request, Step::stream);
}

void Channel::on_release(std::uint64_t id) noexcept {
  Request* request = named_request(id, Step::lent);
  if (!request) return reject("it released a message that was not offered");
  finish(*request);
}

}  // namespace heddle::detail
