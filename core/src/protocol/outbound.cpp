// A channel's queues, and posting to the provider.
#include <algorithm>

#include "protocol/channel.hpp"

namespace heddle::detail {
namespace {

// The most that one channel takes from the staging pool, however large it is.
constexpr unsigned max_staged = 64;

}  // namespace

Status Channel::admission(std::size_t limit) const noexcept {
  if (!refusal_.ok()) return refusal_;
  return outstanding_ < limit ? Status{} : Status(Code::full);
}

Ticket Channel::writable() noexcept {
  const Status status = admission(engine_.tuning().backlog);
  return status.code() == Code::full ? engine_.wait_in(writers_) : engine_.ended(status);
}

Request* Channel::begin_outgoing(Step step, MutableBytes buffer) noexcept {
  Request* request = engine_.begin(step, buffer);
  if (!request) [[unlikely]]
    return nullptr;
  request->channel = this;
  request->outgoing = true;
  outgoing_.push_back(*request);
  ++outstanding_;
  return request;
}

void Channel::adopt_receive(Request& receive) noexcept {
  receive.channel = this;
  if (!is_in<OnChannel>(receive)) incoming_.push_back(receive);
}

/// Work that the peer asked for. Null if the connection has failed instead.
Request* Channel::begin_answer(Step step, std::uint64_t peer_request) noexcept {
  if (answers_ == wire::max_questions) {
    reject("it has too many gets, flushes and revokes unanswered");
    return nullptr;
  }
  Request* answer = engine_.begin(step);
  if (!answer) {
    fail(Status(Code::out_of_resources));
    return nullptr;
  }
  ++answers_;
  answer->owner = Owner::core;
  answer->peer_request = peer_request;
  adopt_receive(*answer);
  enqueue(*answer, step);
  return answer;
}

void Channel::enqueue(Request& request, Step step) noexcept {
  request.step = step;
  blocked_ = true;
  switch (step) {
    case Step::send: return queues_[sends].push_back(request);
    case Step::ask_about_key: return queues_[revokes].push_back(request);
    case Step::stream:
    case Step::pull:
    case Step::answer_about_key:
    case Step::serve_get: return queues_[service].push_back(request);
    case Step::put:
    case Step::get:
    case Step::flush: return queues_[transfers].push_back(request);
    default: return queues_[control].push_back(request);
  }
}

/// Takes a request out of its queue, to wait for something else.
void Channel::park(Request& request, Step step) noexcept {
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
  engine_.end(request);
  if (!was_outgoing) return;
  --outstanding_;
  ++steps_;
  if (stopped_) return;
  if (!outgoing_.empty() && outgoing_.front().step == Step::await_earlier) enqueue(outgoing_.front(), Step::flush);
  if (!writers_.empty() && outstanding_ < engine_.tuning().backlog) engine_.end_all(writers_, {});
}

void Channel::withdraw(Request& request) noexcept {
  request.status = Status(Code::cancelled);
  finish(request);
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
  for (RequestQueue& queue : queues_) {
    while (!queue.empty() && note(advance(queue.front()))) {
    }
  }
  if (stopped_) return true;
  if (credits_.is_due()) note(return_credits());
  blocked_ = waits;
  if (retries) engine_.schedule(*this);
  refresh_fast_paths();
  return posts_ != posts_before;
}

/// Posts the next piece of a request. After its last, the request is out of its queue.
Channel::Outcome Channel::advance(Request& request) noexcept {
  switch (request.step) {
    case Step::send: return request.length < info_.rendezvous_threshold ? send_eager(request) : send_offer(request);
    case Step::stream: return stream(request, wire::Kind::data, request.peer_request);
    case Step::ask_for_data: return ask_for_data(request);
    case Step::release_sender: return release_sender(request);
    case Step::serve_get: return serve_get(request);
    case Step::flush: return post_flush(request);
    case Step::answer_flush: return answer_flush(request);
    case Step::ask_about_key:
      return ask_question(request, wire::Kind::revoke, request.id, wire::bytes_of(request.remote_key),
                          Step::await_flush);
    case Step::answer_about_key: return answer_about_key(request);
    default: return transfer(request);
  }
}

Channel::Outcome Channel::return_credits() noexcept {
  if (!credits_.can_return()) return Outcome::wait;
  const Outcome outcome = post_message({credits_.stamp(wire::Kind::credit), 0}, {}, {}, nullptr);
  if (outcome == Outcome::posted) credits_.spend(0);
  return outcome;
}

/// Sends a copy of `prefix` and `body`. If that needs more of our progress, `waiter` does not end before it is done.
Channel::Outcome Channel::transmit(wire::Kind kind, std::uint64_t word, Bytes body, Request* waiter, std::size_t cost,
                                   Bytes prefix) noexcept {
  if (!credits_.can_spend(cost)) return Outcome::wait;
  const Outcome outcome = post_message({credits_.stamp(kind), word}, prefix, body, waiter);
  if (outcome == Outcome::posted) credits_.spend(cost);
  return outcome;
}

Channel::Outcome Channel::post_message(heddle_header header, Bytes prefix, Bytes body, Request* waiter) noexcept {
  const std::size_t length = wire::header_size + prefix.size() + body.size();
  if (prefix.empty() && length <= max_inject_)
    return note_post(inject_(connection_, header, body.data(), body.size(), 0));
  Outcome refusal{};
  Staged* buffer = take_staging(refusal);
  if (!buffer) return refusal;
  wire::copy(buffer->data, wire::bytes_of(header));
  wire::copy(buffer->data + wire::header_size, prefix);
  wire::copy(buffer->data + wire::header_size + prefix.size(), body);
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
  if (buffer) buffer->destination = {};
  return buffer;
}

Channel::Outcome Channel::post_staged(decltype(heddle_provider::send) call, Staged& buffer, heddle_work work,
                                      Request* waiter) noexcept {
  work.data = buffer.data;
  work.registration = buffer.registration;
  work.context = static_cast<Posted*>(&buffer);
  const Outcome outcome = note_post(call(connection_, &work));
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
  const Bytes prefix = kind == wire::Kind::put ? wire::bytes_of(target) : Bytes{};
  const std::size_t size = std::min(request.length - request.offset, info_.fragment_size - prefix.size());
  const Outcome outcome = transmit(kind, word, {request.data + request.offset, size}, &request, 0, prefix);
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
