// What follows earlier transfers: messages marked `after_prior`, notifications, and flushes. How they end after a
// failure is the Fence's to say.
#include "protocol/channel.hpp"

namespace heddle::detail {
namespace {

Fence::Kind kind_of(const Request& request) noexcept {
  return request.is_transfer ? Fence::Kind::transfer : Fence::Kind::message;
}

}  // namespace

bool Channel::must_wait_for_prior(const Request& message) noexcept {
  awaits_landing_ = !unlanded_.empty() && unlanded_.front().order < message.order;
  return awaits_landing_;
}

/// A message that is posted from now on cannot overtake the transfer.
void Channel::note_landed(Request& transfer) noexcept {
  leave<Unlanded>(transfer);
  has_freed_message_ |= std::exchange(awaits_landing_, false);
}

/// The transfer with this place in the order has failed, and the connection has not.
void Channel::fail_dependents(std::uint64_t order, const Status& why) noexcept {
  if (stopped_) return;
  const Status refusal = fence_.fail_dependents(order, why);
  for (Request& message : queues_[sends]) {
    const bool is_its_own = message.companion && message.companion->order == order;
    if (message.after_prior && message.order > order && message.status.ok())
      message.status = is_its_own ? why : refusal;
  }
}

/// An outgoing request is about to end.
void Channel::tell_fence(Request& request) noexcept {
  if (request.is_flush) {
    if (!request.status.ok()) return fence_.withdraw_flush(request.fence_entry);
    request.status = fence_.end_flush(request.fence_entry);
  } else if (request.owner != Owner::parent && request.status.code() != Code::refused) {
    // A child fails its parent, and a payload that a handler refused was delivered.
    fence_.hold(request.fence_entry, kind_of(request), request.order, request.status);
  }
}

Ticket Channel::refuse_post(Fence::Kind kind, const Status& why) noexcept {
  const std::uint64_t order = fence_.next_order();
  // A full backlog fails no message, since the caller will post again.
  const bool has_dependents = kind == Fence::Kind::transfer && why.code() != Code::full;
  if (has_dependents && why.code() != Code::prior_failed) fail_dependents(order, why);
  const Ticket ticket = refuse(why);
  if (has_own_close_) return ticket;
  ticket.request->engine ? fence_.hold(ticket.request->fence_entry, kind, order, why) : fence_.lose(kind, order, why);
  return ticket;
}

/// The notification takes over the handle, and waits for the put, which becomes its child.
Ticket Channel::notify_after(Ticket put, const PutOptions& options) noexcept {
  Request* companion = put.request;
  if (companion && companion->step == Step::ended) {
    if (!companion->status.ok()) return put;
    engine_.recycle(*std::exchange(companion, nullptr));
  }
  Request* notice = stopped_ ? nullptr : begin_outgoing(Step::notify);
  if (!notice) {
    fail(Status(Code::out_of_resources));
    return companion ? put : refuse(refusal_);
  }
  notice->is_transfer = true;
  notice->status = companion && !companion->status.ok() ? companion->status : fence_.refusal();
  notice->match.tag = *options.notify;
  notice->after_prior = true;
  notice->started = !companion;
  notice->companion = companion;
  if (companion) Engine::adopt(*notice, *companion);
  meter_.sent.note(0);
  launch(*notice, options.timeout);
  return engine_.ticket(notice);
}

Ticket Channel::flush(std::chrono::nanoseconds timeout) noexcept {
  // Flushes have room of their own, since a flush is how a caller with a full backlog waits.
  if (Status refusal = room_within(2 * engine_.tuning().backlog); !refusal.ok()) return refuse(std::move(refusal));
  Request* request = begin_flush();
  if (request) engine_.set_timeout(*request, timeout);
  pump();
  return engine_.ticket(request);
}

/// A flush starts when it is the oldest outgoing request: see `finish`.
Request* Channel::begin_flush() noexcept {
  Request* request = begin_outgoing(Step::await_earlier);
  if (!request) return nullptr;
  request->is_flush = true;
  fence_.begin_flush(request->fence_entry, request->order);
  if (request == &outgoing_.front()) enqueue(*request, Step::flush);
  return request;
}

/// The provider or the peer sees only a child. So the flush can end at any time, and then holds no place in the
/// backlog.
Channel::Outcome Channel::start_flush(Request& flush) noexcept {
  if (!begin_child(flush, Step::confirm_arrival)) {
    fail(Status(Code::out_of_resources));
    return Outcome::wait;
  }
  park(flush, Step::draining);
  return Outcome::posted;
}

Channel::Outcome Channel::confirm_arrival(Request& request) noexcept {
  // A put that travels as a message has arrived only once the peer's core has seen it.
  if (!transport_.calls().flush || !info_.one_sided) {
    return ask_question(request, wire::Kind::flush, request.id, {}, Step::await_flush);
  }
  const Outcome outcome = note_post(transport_.calls().flush(connection_, &request.direct));
  if (outcome != Outcome::posted) return outcome;
  ++request.in_flight;
  drain(request);
  return outcome;
}

void Channel::on_flushed(std::uint64_t id) noexcept {
  Request* request = named_request(id, Step::await_flush);
  if (!request) return reject("it answered a flush that was not sent");
  --questions_;
  finish(*request);
}

}  // namespace heddle::detail
