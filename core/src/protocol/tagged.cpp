// Tagged and active sends. A short one travels whole. A long one is offered, and once a receive takes it, either
//
//     the receiver pulls it and sends `release`, or, where either side cannot use its buffer as it is,
//     the receiver sends `ask`, and the sender streams it as `data`.
#include "protocol/fast_path.hpp"

namespace heddle::detail {

Ticket Channel::send(Tag tag, Bytes data) noexcept {
  // A caller whose sends end at once has no cause to make progress, so its credits may have come back unseen. Once one
  // send queues, all that follow it must.
  if (data.size() < send_bound_ && !credits_.can_spend(wire::cost_of(data.size())) && !engine_.in_callback()) {
    engine_.disturb();
    transport_.poll();
    if (try_send(tag, data)) return {nullptr, home()};
  }
  return send(tag, Payload(data), {});
}

Ticket Channel::send(Tag tag, const Payload& data, const SendOptions& options) noexcept {
  return start_send(Step::send, tag, {}, data, options);
}

Ticket Channel::send_active(HandlerId handler, Bytes header, const Payload& data, const SendOptions& options) noexcept {
  if (header.size() > max_header) {
    return refuse_post(
        Fence::Kind::message,
        failure(Code::invalid_argument, "the header of an active message has {} bytes, and the limit is {}",
                header.size(), max_header));
  }
  const wire::Active active{handler, static_cast<std::uint16_t>(header.size())};
  if (!data.is_list() && !options.after_prior && try_send_active(active, {data.whole, header})) return {nullptr, home_};
  return start_send(Step::send_active, active.word(), header, data, options);
}

/// One that the provider takes at once needs no request.
bool Channel::try_send_active(wire::Active active, const Body& body) noexcept {
  std::array<std::byte, 2 * max_header> flat;
  const std::size_t cost = wire::cost_of(body.size());
  if (body.size() >= send_bound_ || (!body.is_flat() && body.size() > flat.size()) || !credits_.can_spend(cost))
    return false;
  if (!body.is_flat()) body.copy_to(flat.data());
  const heddle_header header{credits_.stamp(wire::Kind::active), active.word()};
  if (inject_(connection_, header, body.is_flat() ? body.data() : flat.data(), body.size(), 0) != HEDDLE_OK)
    return false;
  credits_.spend(cost);
  meter_.sent.note(body.size());
  return true;
}

Ticket Channel::start_send(Step step, std::uint64_t word, Bytes header, const Payload& data,
                           const SendOptions& options) noexcept {
  if (Status refusal = admission(options.after_prior); !refusal.ok()) return refuse_post(Fence::Kind::message, refusal);
  Request* request = begin_outgoing(step);
  if (!request) return refuse_post(Fence::Kind::message, Status(Code::out_of_resources));
  if (engine_.load(*request, data) && (step == Step::send || copy_header(*request, header))) {
    request->match.tag = word;
    request->after_prior = options.after_prior;
    meter_.sent.note(header.size() + request->length);
    launch(*request, options.timeout);
  }
  return engine_.ticket(request);
}

/// False if the request has ended instead.
bool Channel::copy_header(Request& request, Bytes header) noexcept try {
  request.header.assign(header.begin(), header.end());
  return true;
} catch (const std::bad_alloc&) {
  withdraw(request, Status(Code::out_of_resources));
  return false;
}

Channel::Outcome Channel::post_send(Request& request) noexcept {
  if (request.after_prior) [[unlikely]] {
    if (!request.status.ok()) {
      drain(request);
      return Outcome::posted;
    }
    if (must_wait_for_prior(request)) return Outcome::wait;
  }
  const bool is_active = request.step == Step::send_active;
  const Bytes header = is_active ? request.header : Bytes{};
  const bool has_nothing_to_offer = request.step != Step::send && request.length == 0;
  const std::size_t size = header.size() + request.length;
  const bool is_copied = size <= info_.fragment_size;
  if ((size >= info_.rendezvous_threshold || (!is_copied && !request.pieces.empty())) && !has_nothing_to_offer) {
    return send_offer(request, is_active ? wire::Kind::active_offer : wire::Kind::offer, header);
  }
  const wire::Kind kind = is_active ? wire::Kind::active : wire::Kind::eager;
  if (!is_copied) return send_as_tail(request, kind, header);
  const Outcome outcome =
      transmit(kind, request.match.tag, request.next(request.length, header), &request, wire::cost_of(size));
  if (outcome == Outcome::posted) note_copied(request, request.length);
  return outcome;
}

Channel::Outcome Channel::send_as_tail(Request& request, wire::Kind kind, Bytes header) noexcept {
  const std::size_t cost = wire::cost_of(header.size() + request.length);
  if (!credits_.can_spend(cost)) return Outcome::wait;
  if (!register_once(request, request.length, 0, "send")) return Outcome::posted;
  return transmit_with_tail(kind, request.match.tag, header, request, request.length, cost);
}

Channel::Outcome Channel::send_offer(Request& request, wire::Kind kind, Bytes header) noexcept {
  const std::size_t cost = wire::cost_of(header.size() + sizeof(wire::Offer));
  if (!credits_.can_spend(cost)) return Outcome::wait;
  const bool is_usable = request.length != 0 && may_lend(request)
                             ? register_once(request, request.length, HEDDLE_ACCESS_REMOTE_READ, "send")
                             : check_once(request, request.length, false, "send");
  if (!is_usable) return Outcome::posted;
  wire::Offer offer{.request = request.id, .length = request.length};
  if (request.lease) {
    offer.address = request.lease.remote_address();
    offer.key = request.lease.remote_key();
    offer.pullable = 1;
  }
  const Outcome outcome = transmit(kind, request.match.tag, {bytes_of(offer), header}, nullptr, cost);
  if (outcome == Outcome::posted) park(request, Step::lent);
  return outcome;
}

bool Channel::prepare_for_offer(Request& receive, const wire::Offer& offer) noexcept {
  const std::size_t length = std::min<std::uint64_t>(receive.length, offer.length);
  if (length == 0 || !offer.pullable || !may_lend(receive)) return check_once(receive, length, true, "receive");
  return register_once(receive, length, HEDDLE_ACCESS_LOCAL_WRITE, "receive");
}

void Channel::accept_offer(Request& receive, Tag tag, const wire::Offer& offer) noexcept {
  adopt_receive(receive);
  receive.started = true;
  receive.length = note_match(receive, {tag, offer.length, id_});
  receive.peer_request = offer.request;
  receive.remote_address = offer.address;
  receive.remote_key = offer.key;
  if (receive.length == 0) return finish_pull(receive);
  enqueue(receive, offer.pullable && may_lend(receive) ? Step::pull : Step::ask_for_data);
}

void Channel::refuse_offer(const wire::Offer& offer) noexcept {
  if (begin_chore(Step::refuse_sender, offer.request)) pump();
}

Channel::Outcome Channel::post_refusal(Request& chore) noexcept {
  const Outcome outcome = answer_offer(chore, wire::Kind::refuse);
  if (outcome == Outcome::posted) credits_.let_go(wire::message_overhead);
  return outcome;
}

Channel::Outcome Channel::ask_for_data(Request& receive) noexcept {
  const wire::Ask ask{.request = receive.id, .length = receive.length};
  const Outcome outcome = transmit(wire::Kind::ask, receive.peer_request, bytes_of(ask));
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

void Channel::end_before_release(Request& receive) noexcept {
  const bool is_posted = receive.step == Step::draining;
  const std::uint64_t sender = receive.peer_request;
  for (Staged& buffer : staged_) {
    if (buffer.request == &receive) buffer.request = nullptr;
  }
  finish(receive);
  if (!is_posted) begin_chore(Step::release_sender, sender);
}

Channel::Outcome Channel::answer_offer(Request& answer, wire::Kind kind) noexcept {
  const Outcome outcome = transmit(kind, answer.peer_request, {}, &answer);
  if (outcome == Outcome::posted) drain(answer);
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

void Channel::on_release(std::uint64_t id, bool is_refused) noexcept {
  Request* request = named_request(id, Step::lent);
  if (!request) return reject("it released a message that was not offered");
  if (is_refused) {
    request->status =
        failure(Code::refused, "the handler at {} refused a payload of {} bytes", info_.peer_address, request->length);
  }
  finish(*request);
}

}  // namespace heddle::detail
