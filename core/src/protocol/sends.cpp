#include "protocol/sends.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace heddle::detail {

bool Sends::set_bounds() noexcept {
  if (!link_.refusal.ok() || !link_.outbox.is_empty(Outbox::sends)) return false;
  const EndpointInfo& info = link_.info;
  injected_below_ = link_.can_inject ? std::min(info.inline_limit + 1, info.rendezvous_threshold) : 0;
  pair_injected_below_ = link_.lane.can_inject_pair() ? injected_below_ : 0;
  copied_below_ = link_.rail().can(HEDDLE_CAP_SENDER_FREE) ? std::min(info.fragment_size + 1, info.rendezvous_threshold)
                                                           : injected_below_;
  return copied_below_ != 0;
}

/// A send leaves its queue with its first post.
[[gnu::always_inline]] inline void Sends::submit(Request& send) noexcept {
  if (link_.outbox.is_empty(Outbox::sends) && post(send) == Posting::posted) return;
  link_.outbox.queue(Outbox::sends).push_back(send);
  link_.outbox.pump();
  if (!link_.outbox.is_empty(Outbox::sends)) close();
}

[[gnu::always_inline]] inline bool Sends::try_stage(wire::Kind kind, std::uint64_t word, const Body& body,
                                                    std::size_t size) noexcept {
  Link& link = link_;
  const std::size_t cost = wire::cost_of(size);
  if (!link.credits().can_spend(cost)) return false;
  completions().request_turn();  // to take the staging buffer back
  return note_sent(link, link.stream.send_staged(kind, word, body, nullptr, cost) == Posting::posted, size);
}

bool Sends::try_copy(Tag tag, Bytes data) noexcept {
  return link_.credits().has_bytes_for_tagged(wire::cost_of(data.size())) &&
         try_stage(wire::Kind::eager, tag, data, data.size());
}

bool Sends::try_copy_parts(wire::Kind kind, std::uint64_t word, const Body& body, std::size_t size) noexcept {
  if (body.size() >= injected_below_) return try_stage(kind, word, body, size);
  // The provider cannot inject two parts, so the stream joins them.
  return body.size() <= Lane::longest_joined &&
         note_sent(link_, link_.stream.send(kind, word, body, nullptr, wire::cost_of(size)) == Posting::posted, size);
}

[[gnu::flatten]] bool Sends::try_copy_active(std::uint64_t word, Bytes header, Bytes payload) noexcept {
  return try_copy_parts(wire::Kind::active, word, {payload, header}, header.size() + payload.size());
}

[[gnu::always_inline]] inline Ticket Sends::start(State message, Bytes header, const Payload& data,
                                                  const SendOptions& options) noexcept {
  if (!backlog_.has_room() || options.after_prior) [[unlikely]] {
    if (Status refusal = backlog_.admission(options.after_prior); !refusal.ok())
      return backlog_.refuse_post(Fence::Kind::message, refusal);
  }
  Request* send = backlog_.begin(*this, data.whole);
  if (!send) [[unlikely]]
    return backlog_.refuse_unstarted(Fence::Kind::message);
  const Ticket ticket{send, completions().home()};
  if (data.is_list() || message.kind == wire::Kind::active) {
    if (Status fault = Completions::load(*send, Payload(data), header); !fault.ok()) {
      withdraw(*send, fault);
      return ticket;
    }
  }
  send->emplace<State>() = message;
  if (options.after_prior) [[unlikely]]
    backlog_.ordering.add_dependent(*send);
  link_.meter.sent.note(header.size() + send->buffer.length);
  completions().set_timeout(*send, options.timeout);
  submit(*send);
  return ticket;
}

Ticket Sends::send(Tag tag, Bytes data, const SendOptions& options) noexcept {
  return start(State::tagged(tag, options.immediate), {}, data, options);
}

Ticket Sends::send(Tag tag, Gather data, const SendOptions& options) noexcept {
  return start(State::tagged(tag, options.immediate), {}, data, options);
}

Ticket Sends::send_active(HandlerId handler, Bytes header, const Payload& data, const SendOptions& options) noexcept {
  if (header.size() > max_header) {
    return backlog_.refuse_post(
        Fence::Kind::message,
        failure(Code::invalid_argument, "the header of an active message has {} bytes, and the limit is {}",
                header.size(), max_header));
  }
  const wire::Active active{handler, static_cast<std::uint16_t>(header.size())};
  return start({wire::Kind::active, 0, active.word()}, header, data, options);
}

Ticket Sends::notify_after(Ticket put, const PutOptions& options) noexcept {
  Request* companion = put.request;
  if (companion && companion->has_ended()) {
    if (!companion->status.ok()) return put;
    completions().pool.give_back(*std::exchange(companion, nullptr));
  }
  Request* notice = link_.is_stopped ? nullptr : backlog_.begin(*this);
  if (!notice) {
    link_.fail(Status(Code::out_of_resources));
    return companion ? put : backlog_.ended(link_.refusal);
  }
  notice->emplace<State>() = State::tagged(*options.notify, 0);
  notice->is_transfer = true;
  backlog_.ordering.add_dependent(*notice);
  notice->status = companion && !companion->status.ok() ? companion->status : backlog_.ordering.fence.refusal();
  notice->started = !companion;
  notice->companion = companion;
  if (companion) Completions::adopt(*notice, *companion);
  link_.meter.sent.note(0);
  completions().set_timeout(*notice, options.timeout);
  submit(*notice);
  return completions().ticket(notice);
}

Posting Sends::post(Request& send) noexcept {
  if (send.after_prior) [[unlikely]] {
    if (!send.status.ok()) {
      backlog_.drain(send);
      return Posting::posted;
    }
    if (backlog_.ordering.must_wait(send)) return Posting::wait;
  }
  const State message = send.get<State>();
  const bool is_active = message.kind == wire::Kind::active;
  Bytes header = is_active ? send.header : Bytes{};
  const std::size_t cost = wire::cost_of(header.size() + send.buffer.length);
  if (message.immediate != 0) header = bytes_of(send.get<State>().immediate);
  const std::size_t size = header.size() + send.buffer.length;
  const bool is_long = size >= link_.info.rendezvous_threshold ||
                       (size > link_.info.fragment_size && !send.buffer.pieces.empty() && !send.buffer.pipeline);
  const bool has_nothing_to_offer = send.buffer.length == 0 && (is_active || send.is_transfer);
  if (is_long && !has_nothing_to_offer)
    return is_active ? rendezvous_.offer_active(send, message.word)
                     : rendezvous_.offer(send, message.word, message.immediate);
  if (!is_active && !link_.credits().has_bytes_for_tagged(cost)) [[unlikely]]
    return overflow_.is_budget_spent() ? rendezvous_.offer_copy(send, message.word, message.immediate) : Posting::wait;
  if (!is_active) overflow_.note_credit();
  return post_whole(send, message, header, cost);
}

/// Only a notification can have started and not been posted. One that has been held back still has its put to stop.
void Sends::let_go(Request& send, const Status& why) noexcept {
  if (send.is_draining && send.status.ok() && why.code() != Code::timed_out) return;
  ++send.in_flight;  // so that it does not end with its put
  if (!send.is_draining) cut_short(send, why);
  if (send.companion) let_child_go(*send.companion, why);
  --send.in_flight;
  backlog_.drain(send);
}

/// Device memory that cannot be had in one piece is offered, however short it is.
[[gnu::noinline]] Posting Sends::post_pieces(Request& send, State message, Bytes header, std::size_t cost) noexcept {
  const Buffer& buffer = send.buffer;
  if (needs_card(buffer) || (buffer.pipeline && buffer.length > Downloads::chunk_size)) {
    return message.kind == wire::Kind::active ? rendezvous_.offer_active(send, message.word)
                                              : rendezvous_.offer(send, message.word, message.immediate);
  }
  if (!link_.credits().can_spend(cost)) return Posting::wait;
  const std::optional<Body> body = next_body(send, buffer.length, header);
  if (!body) return Posting::retry;
  if (body->size() > link_.info.fragment_size) return post_copy_as_tail(send, message, *body, cost);
  const Posting result = link_.stream.send(message.kind, message.word, *body, &send, cost);
  if (result == Posting::posted) note_copied(send, buffer.length);
  return result;
}

/// A socket may hold a tail for as long as its peer likes, so that is a copy of the request's own, and not pinned.
Posting Sends::post_copy_as_tail(Request& send, State message, const Body& body, std::size_t cost) noexcept try {
  std::vector<std::byte> whole(body.size());
  body.copy_to(whole.data());
  const Bytes header = Bytes(whole).first(body.prefix().size());
  std::byte* const device_data = std::exchange(send.buffer.data, whole.data() + header.size());
  const Posting result =
      link_.stream.send_with_tail(message.kind, message.word, header, send, send.buffer.length, cost);
  if (result != Posting::posted) {
    send.buffer.data = device_data;
    return result;
  }
  send.header = std::move(whole);
  backlog_.drain(send);
  return result;
} catch (const std::bad_alloc&) {
  cut_short(send, Status(Code::out_of_resources));
  return Posting::posted;
}

Posting Sends::post_whole(Request& send, State message, Bytes header, std::size_t cost) noexcept {
  Buffer& buffer = send.buffer;
  if (!buffer.pieces.empty()) [[unlikely]]
    return post_pieces(send, message, header, cost);
  const std::size_t size = header.size() + buffer.length;
  if (size <= link_.info.fragment_size) {
    const Posting result =
        link_.stream.send(message.kind, message.word, {{buffer.data, buffer.length}, header}, &send, cost);
    if (result == Posting::posted) note_copied(send, buffer.length);
    return result;
  }
  // Only a provider that takes tails has messages longer than a fragment.
  if (!link_.credits().can_spend(cost)) return Posting::wait;
  if (!register_once(send, buffer.length, 0, "send")) return Posting::posted;
  const Posting result = link_.stream.send_with_tail(message.kind, message.word, header, send, buffer.length, cost);
  if (result == Posting::posted) backlog_.drain(send);
  return result;
}

}  // namespace heddle::detail
