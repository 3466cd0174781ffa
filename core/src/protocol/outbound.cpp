// A channel's queues, and posting to the provider.
#include <algorithm>
#include <array>

#include "protocol/channel.hpp"

namespace heddle::detail {
namespace {

// The most that one channel takes from the staging pool, however large it is.
constexpr unsigned max_staged = 64;
// A body in several parts is joined on the stack up to this size, and otherwise in a staging buffer.
constexpr std::size_t largest_flattened = 4096;

}  // namespace

Status Channel::room_within(std::size_t limit) const noexcept {
  if (!refusal_.ok()) return refusal_;
  return outstanding() < limit ? Status{} : Status(Code::full);
}

Status Channel::admission(bool after_prior) const noexcept {
  if (after_prior && refusal_.ok()) {
    if (Status held_back = fence_.refusal(); !held_back.ok()) return held_back;
  }
  return room_within(engine_.tuning().backlog);
}

Ticket Channel::writable() noexcept {
  const Status status = admission();
  return status.code() == Code::full ? engine_.wait_in(writers_) : refuse(status);
}

Request* Channel::begin_outgoing(Step step, MutableBytes buffer) noexcept {
  Request* request = engine_.begin(step, buffer);
  if (!request) [[unlikely]]
    return nullptr;
  request->channel = this;
  request->outgoing = true;
  request->order = fence_.next_order();
  outgoing_.push_back(*request);
  meter_.backlog.add();
  return request;
}

/// A part of a batch or a flush. It takes its place just before its parent, which is first in its queue.
Request* Channel::begin_child(Request& parent, Step step, MutableBytes buffer) noexcept {
  Request* child = engine_.begin(step, buffer);
  if (!child) return nullptr;
  Engine::adopt(parent, *child);
  child->channel = this;
  child->outgoing = child->is_piece = true;
  child->order = parent.order;
  outgoing_.insert(outgoing_.iterator_to(parent), *child);
  queues_[transfers].push_front(*child);
  return child;
}

void Channel::launch(Request& request, std::chrono::nanoseconds timeout) noexcept {
  engine_.set_timeout(request, timeout);
  enqueue(request, request.step);
  pump();
}

void Channel::adopt_receive(Request& receive) noexcept {
  receive.channel = this;
  if (!is_in<OnChannel>(receive)) incoming_.push_back(receive);
}

/// Work that the peer waits for. Null if the connection has failed instead.
Request* Channel::begin_chore(Step step, std::uint64_t peer_request) noexcept {
  Request* chore = engine_.begin(step);
  if (!chore) {
    fail(Status(Code::out_of_resources));
    return nullptr;
  }
  chore->owner = Owner::core;
  chore->peer_request = peer_request;
  adopt_receive(*chore);
  enqueue(*chore, step);
  return chore;
}

/// Likewise, for one of the peer's questions.
Request* Channel::begin_answer(Step step, std::uint64_t peer_request) noexcept {
  if (answers_++ < wire::max_questions) return begin_chore(step, peer_request);
  reject("it has too many gets, atomics and flushes unanswered");
  return nullptr;
}

void Channel::enqueue(Request& request, Step step) noexcept {
  request.step = step;
  blocked_ = true;
  receive_bound_ = 0;
  switch (step) {
    case Step::send:
    case Step::send_active:
    case Step::notify: return queues_[sends].push_back(request);
    case Step::stream:
    case Step::pull:
    case Step::serve_get: return queues_[service].push_back(request);
    case Step::put:
    case Step::get:
    case Step::put_batch:
    case Step::get_batch:
    case Step::atomic:
    case Step::device_atomic:
    case Step::flush: return queues_[transfers].push_back(request);
    default: return queues_[control].push_back(request);
  }
}

/// Takes a request out of its queue, to wait for something else.
void Channel::park(Request& request, Step step) noexcept {
  if (request.step == Step::put && (!info_.one_sided || writes_lead_)) note_landed(request);
  leave<InQueue>(request);
  request.step = step;
  request.started = true;
}

/// The request has nothing more to post.
void Channel::drain(Request& request) noexcept {
  park(request, Step::draining);
  if (request.in_flight == 0) finish(request);
}

void Channel::finish(Request& request) noexcept {
  const bool was_outgoing = request.outgoing;
  if (was_outgoing && !request.is_piece) meter_.backlog.subtract();
  if (is_in<Unlanded>(request)) {
    if (!request.status.ok()) fail_dependents(request.order, request.status);
    note_landed(request);
  }
  if (request.is_flush || (was_outgoing && !request.status.ok())) tell_fence(request);
  engine_.end(request);
  if (!was_outgoing) return;
  ++steps_;
  if (stopped_) return;
  if (!outgoing_.empty() && outgoing_.front().step == Step::await_earlier) enqueue(outgoing_.front(), Step::flush);
  if (!writers_.empty() && outstanding() < engine_.tuning().backlog) engine_.end_all(writers_, {});
}

void Channel::withdraw(Request& request, const Status& why) noexcept {
  Request* first = &request;
  while (first->companion) first = first->companion;
  first->status = why;
  finish(*first);
  pump();
}

bool Channel::take_turn() noexcept {
  const bool moved = pump();
  if (closing_ && !stopped_) watcher_->on_activity();
  return moved;
}

bool Channel::pump() noexcept {
  const std::uint64_t posts_before = posts_;
  bool waits = false;
  bool retries = false;
  const auto note = [&](Outcome outcome) {
    waits |= outcome == Outcome::wait;
    retries |= outcome == Outcome::retry;
    return outcome == Outcome::posted;
  };
  do {
    has_freed_message_ = false;
    for (RequestQueue& queue : queues_) {
      while (!queue.empty() && note(advance(queue.front()))) {
      }
    }
  } while (has_freed_message_);
  if (stopped_) return true;
  if (credits_.is_due()) note(return_credits());
  ring_if_owed();
  blocked_ = waits;
  if (retries) engine_.schedule(*this);
  refresh_fast_paths();
  return posts_ != posts_before;
}

/// Posts the next piece of a request. After its last, the request is out of its queue.
Channel::Outcome Channel::advance(Request& request) noexcept {
  switch (request.step) {
    case Step::send:
    case Step::send_active:
    case Step::notify: return post_send(request);
    case Step::put_batch:
    case Step::get_batch: return post_piece(request);
    case Step::atomic:
      return ask_question(request, wire::Kind::atomic, request.remote_key, bytes_of(request.atomic), Step::await_value);
    case Step::device_atomic: return post_device_atomic(request);
    case Step::answer_atomic: return answer_question(request, wire::Kind::fetched, bytes_of(request.value));
    case Step::refuse_sender: return post_refusal(request);
    case Step::stream: return stream(request, wire::Kind::data, request.peer_request);
    case Step::ask_for_data: return ask_for_data(request);
    case Step::release_sender: return answer_offer(request, wire::Kind::release);
    case Step::serve_get: return serve_get(request);
    case Step::flush: return start_flush(request);
    case Step::confirm_arrival: return confirm_arrival(request);
    case Step::answer_flush: return answer_question(request, wire::Kind::flushed);
    default: return transfer(request);
  }
}

Channel::Outcome Channel::return_credits() noexcept {
  if (!credits_.can_return()) return Outcome::wait;
  const Outcome outcome = post_message({credits_.stamp(wire::Kind::credit), 0}, {}, nullptr);
  if (outcome == Outcome::posted) credits_.spend(0);
  return outcome;
}

Channel::Outcome Channel::ask_question(Request& request, wire::Kind kind, std::uint64_t word, Bytes body,
                                       Step next) noexcept {
  if (questions_ == wire::max_questions) return Outcome::wait;
  const Outcome outcome = transmit(kind, word, body);
  if (outcome != Outcome::posted) return outcome;
  ++questions_;
  park(request, next);
  return outcome;
}

Channel::Outcome Channel::answer_question(Request& answer, wire::Kind kind, Bytes body) noexcept {
  const Outcome outcome = transmit(kind, answer.peer_request, body);
  if (outcome != Outcome::posted) return outcome;
  --answers_;
  finish(answer);
  return outcome;
}

/// Sends a copy of `body`. If that needs more of our progress, `waiter` does not end before it is done.
Channel::Outcome Channel::transmit(wire::Kind kind, std::uint64_t word, const Body& body, Request* waiter,
                                   std::size_t cost) noexcept {
  if (!credits_.can_spend(cost)) return Outcome::wait;
  const Outcome outcome = post_message({credits_.stamp(kind), word}, body, waiter);
  if (outcome == Outcome::posted) credits_.spend(cost);
  return outcome;
}

/// Likewise, but the next `size` bytes of the request follow `prefix` straight from the caller's buffer.
Channel::Outcome Channel::transmit_with_tail(wire::Kind kind, std::uint64_t word, Bytes prefix, Request& request,
                                             std::size_t size, std::size_t cost) noexcept {
  if (!credits_.can_spend(cost)) return Outcome::wait;
  Outcome outcome{};
  Staged* buffer = take_staging(outcome);
  if (!buffer) return outcome;
  const heddle_header header{credits_.stamp(kind), word};
  Body(prefix, bytes_of(header)).copy_to(buffer->data);
  buffer->has_tail = true;
  const heddle_work work{.length = wire::header_size + prefix.size(),
                         .tail_length = static_cast<std::uint32_t>(size),
                         .tail = request.data + request.offset};
  outcome = post_staged(transport_.calls().send, *buffer, work, &request);
  if (outcome != Outcome::posted) return outcome;
  credits_.spend(cost);
  note_transferred(request, size);
  return outcome;
}

Channel::Outcome Channel::post_message(heddle_header header, const Body& body, Request* waiter) noexcept {
  const std::size_t length = wire::header_size + body.size();
  if (length <= max_inject_ && body.is_flat())
    return note_post(inject_(connection_, header, body.data(), body.size(), 0));
  if (length <= max_inject_ && body.size() <= largest_flattened) {
    std::array<std::byte, largest_flattened> flat;
    body.copy_to(flat.data());
    return note_post(inject_(connection_, header, flat.data(), body.size(), 0));
  }
  Outcome refusal{};
  Staged* buffer = take_staging(refusal);
  if (!buffer) return refusal;
  wire::copy(buffer->data, bytes_of(header));
  body.copy_to(buffer->data + wire::header_size);
  return post_staged(transport_.calls().send, *buffer, {.length = length},
                     transport_.can(HEDDLE_CAP_SENDER_FREE) ? nullptr : waiter);
}

/// A failed post is treated as a full queue: the provider's event, which follows, says what went wrong.
Channel::Outcome Channel::note_post(heddle_result result) noexcept {
  if (result != HEDDLE_OK) return Outcome::retry;
  ++posts_;
  return Outcome::posted;
}

Staged* Channel::take_staging(Outcome& refusal) noexcept {
  refusal = staged_count_ == 0 ? Outcome::retry : Outcome::wait;
  Staged* buffer = staged_count_ < max_staged ? transport_.staging().take(staged_count_) : nullptr;
  if (!buffer) return nullptr;
  buffer->destination = {};
  buffer->has_tail = false;
  return buffer;
}

Channel::Outcome Channel::note_staged(heddle_result result, Staged& buffer, Request* waiter) noexcept {
  const Outcome outcome = note_post(result);
  if (outcome != Outcome::posted) {
    transport_.staging().give_back(buffer);
    return outcome;
  }
  buffer.request = waiter;
  if (waiter) ++waiter->in_flight;
  staged_.push_back(buffer);
  ++staged_count_;
  return outcome;
}

/// Sends the next fragment of a request's buffer as a `data` or `put` message.
Channel::Outcome Channel::stream(Request& request, wire::Kind kind, std::uint64_t word) noexcept {
  const std::uint64_t target = request.remote_address + request.offset;
  const Bytes prefix = kind == wire::Kind::put ? bytes_of(target) : Bytes{};
  const std::size_t size = std::min(request.length - request.offset, info_.fragment_size - prefix.size());
  const Outcome outcome = transmit(kind, word, request.next(size, prefix), &request);
  if (outcome == Outcome::posted) note_copied(request, size);
  return outcome;
}

/// `size` more bytes have left the caller's buffer for one of ours.
void Channel::note_copied(Request& request, std::size_t size) noexcept {
  note_step(request);
  request.started = true;
  request.offset += size;
  if (request.offset < request.length) return;
  request.data = nullptr;
  drain(request);
}

}  // namespace heddle::detail
