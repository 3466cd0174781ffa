// What follows earlier transfers: messages marked `after_prior`, notifications, and flushes.
#include <algorithm>

#include "protocol/channel.hpp"

namespace heddle::detail {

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
void Channel::spoil(std::uint64_t order, const Status& why) noexcept {
  if (stopped_) return;
  const Status refusal = failure(
      Code::prior_failed, "not sent, since a transfer before it failed: {}. A flush starts afresh", why.message());
  if (order > last_flush_ && spoiled_.ok()) spoiled_ = refusal;
  for (Request& message : queues_[sends]) {
    const bool is_its_own = message.companion && message.companion->order == order;
    if (message.after_prior && message.order > order && message.status.ok())
      message.status = is_its_own ? why : refusal;
  }
}

/// Its caller can learn of it only from a flush, so the first after it fails.
void Channel::note_unheard_failure(const Request& transfer) noexcept {
  if (stopped_) return;
  if (transfer.status.code() == Code::full) spoil(transfer.order, transfer.status);
  const auto is_next_flush = [&](const Request& each) {
    return each.order > transfer.order && (each.step == Step::await_earlier || each.step == Step::flush);
  };
  const auto flush = std::ranges::find_if(outgoing_, is_next_flush);
  Status& verdict = flush == outgoing_.end() ? unheard_ : flush->status;
  if (verdict.ok()) verdict = failure(Code::prior_failed, "a detached transfer failed: {}", transfer.status.message());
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
  mark_as_transfer(*notice);
  notice->status = companion && !companion->status.ok() ? companion->status : spoiled_;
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
  pump();
  if (!request || request->step == Step::ended || timeout == no_timeout) return engine_.ticket(request);
  // It holds no buffer, so its caller can stop waiting while it runs on.
  Request* waiter = engine_.begin(Step::waiting);
  if (!waiter) {
    detach(request);
    return engine_.ticket(nullptr);
  }
  Engine::adopt(*waiter, *request);
  engine_.set_timeout(*waiter, timeout);
  return engine_.ticket(waiter);
}

/// A flush starts when it is the oldest outgoing request: see `finish`.
Request* Channel::begin_flush() noexcept {
  Request* request = begin_outgoing(Step::await_earlier);
  if (!request) return nullptr;
  last_flush_ = request->order;
  spoiled_ = {};
  request->status = std::exchange(unheard_, {});
  if (request == &outgoing_.front()) enqueue(*request, Step::flush);
  return request;
}

Channel::Outcome Channel::post_flush(Request& request) noexcept {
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
