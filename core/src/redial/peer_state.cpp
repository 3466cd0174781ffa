#include "redial/peer_state.hpp"

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

bool is_barrier(Deferred::Kind kind) noexcept { return kind == Deferred::Kind::flush || kind == Deferred::Kind::close; }

}  // namespace

PeerState::PeerState(Worker& worker, PeerHead& head, std::string_view address, const PeerOptions& options)
    : worker_(worker),
      head_(&head),
      redialler_(worker, address, options,
                 [this](const Status& status, Endpoint endpoint, bool is_final) {
                   on_dialled(status, std::move(endpoint), is_final);
                 }),
      queue_limit_(options.queue_limit) {
  if (queue_limit_ == 0) raise(Code::invalid_argument, "a peer's queue_limit must be above 0");
  has_worker_.begin(worker).then([](const Status&) {});
}

void PeerState::release() noexcept {
  head_ = nullptr;
  redialler_.stop();
  watch_.cancel();
  fail_all(Status(Code::cancelled, "its peer was destroyed"));
  previous_ = {};
  has_worker_.succeed();
}

bool PeerState::is_connected() noexcept {
  if (!head_->live) return false;
  // Posting first would not tell an operation that was refused from one that went out in part.
  const Status room = head_->live.writable().status();
  if (room.ok() || room.code() == Code::pending || room.code() == Code::out_of_resources) return true;
  retire(room);
  return false;
}

Status PeerState::admit(Kind kind) noexcept {
  if (is_closed_) return {Code::closed, "the peer has been closed"};
  if (queued_ < queue_limit_ || kind == Kind::close) return {};
  return refuse(kind, failure(Code::full, "{} operations wait for a connection to {}, which is the peer's queue_limit",
                              queued_, printable(address())));
}

/// Whether the caller will read this status cannot be known.
Status PeerState::refuse(Kind kind, Status why) noexcept {
  if (kind == Kind::send) note_loss(why);
  return why;
}

void PeerState::enqueue(Deferred& operation) noexcept {
  is_closed_ |= operation.kind == Kind::close;
  queue_.push_back(operation);
  ++queued_;
  barriers_ += is_barrier(operation.kind) ? 1 : 0;
  advance();
}

Deferred& PeerState::dequeue(Deferred& operation) noexcept {
  leave<Deferred>(operation);
  --queued_;
  barriers_ -= is_barrier(operation.kind) ? 1 : 0;
  return operation;
}

void PeerState::advance() noexcept {
  // While the worker is being destroyed, it ends the operations itself.
  if (!has_worker_.is_pending()) return;
  while (!queue_.empty() && head_->live) post(dequeue(queue_.front()));
  end_free_barriers();
  if (queue_.empty()) {
    if (!is_closed_) return redialler_.rest();
    redialler_.stop();
    if (head_->live) previous_ = std::move(head_->live);
    return;
  }
  try {
    redialler_.dial();
  } catch (const Error& error) {
    fail_all(error.status());
  }
}

/// A flush or close needs no connection unless a send waits in front of it.
void PeerState::end_free_barriers() noexcept {
  for (auto next = queue_.begin(); barriers_ != 0 && next->kind != Kind::send;) {
    Deferred& operation = *next++;
    const Kind kind = operation.kind;
    if (is_barrier(kind)) post(dequeue(operation));
    if (kind == Kind::close) fail_all({Code::closed, "the peer has been closed"});
  }
}

void PeerState::post(Deferred& operation) noexcept {
  if (operation.kind == Kind::send) head_->has_unflushed = true;
  if (is_barrier(operation.kind)) {
    operation.loss = std::exchange(loss_, {});
    if (std::exchange(head_->has_unflushed, false)) operation.covers = head_->live.id();
  }
  head_->live ? operation.post(head_->live) : operation.finish({});
}

void PeerState::fail_all(const Status& cause) noexcept {
  while (!queue_.empty()) dequeue(queue_.front()).finish(cause);
}

void PeerState::on_dialled(const Status& status, Endpoint endpoint, bool is_final) noexcept try {
  last_failure_ = status;
  if (!status.ok()) return is_final ? fail_all(status) : advance();
  Operation<> closed = endpoint.closed();
  watch_ = closed.canceller();
  closed.then([weak = weak_from_this(), id = endpoint.id()](const Status& end) {
    const auto self = weak.lock();
    if (self && self->head_ && self->head_->live.id() == id) self->retire(end);
  });
  previous_ = {};
  head_->live = std::move(endpoint);
  advance();
} catch (const Error& error) {
  last_failure_ = error.status();
  fail_all(last_failure_);
}

/// Only an orderly close that has ended shows that every message arrived.
void PeerState::retire(const Status& end) noexcept {
  last_failure_ = end.ok() ? failure(Code::closed, "the connection to {} was closed", printable(address())) : end;
  if (std::exchange(head_->has_unflushed, false) && !end.ok()) note_loss(end);
  watch_.cancel();
  previous_ = std::move(head_->live);
}

void PeerState::note_loss(const Status& cause) noexcept {
  if (!loss_.ok()) return;
  loss_ = failure(Code::prior_failed, "an earlier message to {} may not have arrived: {}", printable(address()),
                  cause.message());
}

void PeerState::withdraw(Deferred& operation, const Status& why) noexcept {
  const char* const cause = last_failure_.ok() ? "the first dial has not ended" : last_failure_.message();
  dequeue(operation).finish(why.code() != Code::timed_out ? why
                                                          : failure(why.code(), "{}, with no connection to {}: {}",
                                                                    why.message(), printable(address()), cause));
  advance();
}

Status PeerState::on_end(const Deferred& operation, const Status& status, bool is_unseen) noexcept {
  const bool gave_up = status.code() == Code::cancelled || status.code() == Code::timed_out;
  if (operation.kind == Kind::send && is_unseen && !status.ok()) note_loss(status);
  if (!is_barrier(operation.kind)) return status;
  const Status& outcome = status.ok() ? operation.loss : status;
  if (outcome.ok() || !head_ || !(gave_up || is_unseen)) return outcome;
  // Nobody has learnt anything from this flush, so the next one takes its place.
  if (!operation.loss.ok()) loss_ = operation.loss;
  if (!gave_up) {
    note_loss(outcome);
  } else if (operation.covers != 0) {
    if (operation.covers == head_->live.id()) {
      head_->has_unflushed = true;
    } else {
      note_loss(status);
    }
  }
  return outcome;
}

}  // namespace heddle::detail
