#include "request/fence.hpp"

#include <algorithm>
#include <utility>

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

Status not_sent_after(const Status& why) noexcept {
  return failure(Code::prior_failed,
                 "not sent, since a transfer before it failed: {}. Wait for a flush to start afresh", why.message());
}

}  // namespace

Fence::~Fence() {
  for (Entries* entries : {&pending_flushes_, &failed_flushes_, &held_transfers_, &held_messages_}) {
    while (!entries->empty()) forget(entries->front());
  }
}

void Fence::forget(Entry& operation) noexcept {
  leave<Entry>(operation);
  operation.fence_ = nullptr;
  operation.failure_ = {};
}

Status Fence::refusal() const noexcept {
  if (!lost_transfer_.ok()) return lost_transfer_;
  if (!failed_transfer_.ok() || held_transfers_.empty()) return failed_transfer_;
  return failure(Code::prior_failed,
                 "not sent, since a transfer before it failed, and its status has not been read: {}",
                 held_transfers_.front().failure_.message());
}

Status Fence::fail_dependents(std::uint64_t order, const Status& why) noexcept {
  Status refusal = not_sent_after(why);
  if (order > last_posted_flush_ && failed_transfer_.ok()) failed_transfer_ = refusal;
  return refusal;
}

void Fence::hold(Entry& operation, Kind kind, std::uint64_t order, const Status& why) noexcept {
  operation.fence_ = this;
  operation.order_ = order;
  operation.kind_ = kind;
  operation.failure_ = why;
  (kind == Kind::transfer ? held_transfers_ : held_messages_).push_back(operation);
}

void Fence::lose(Kind kind, std::uint64_t order, const Status& why) noexcept {
  if (kind == Kind::transfer) {
    lost_transfer_ = not_sent_after(why);
    lost_transfer_until_ = std::max({lost_transfer_until_, order, last_ended_flush_ + 1});
  }
  leave_for_next_flush(order, failure(Code::prior_failed, "a detached {} failed: {}",
                                      kind == Kind::transfer ? "transfer" : "send", why.message()));
}

void Fence::leave_for_next_flush(std::uint64_t order, const Status& loss) noexcept {
  if (order < last_ended_flush_) {
    due_ = loss;
    due_until_ = last_ended_flush_ + 1;
    return;
  }
  Status* place = &tail_;
  for (auto flush = pending_flushes_.rbegin(); flush != pending_flushes_.rend() && flush->order_ > order; ++flush) {
    place = &flush->failure_;
  }
  if (place->ok()) *place = loss;
}

void Fence::expect_report(Entry& operation) noexcept {
  Fence* const fence = operation.fence_;
  if (!fence) return;
  if (operation.kind_ != Kind::flush) return forget(operation);
  if (operation.order_ >= fence->due_until_) fence->due_ = {};
}

void Fence::report(Entry& operation) noexcept {
  expect_report(operation);
  Fence* const fence = operation.fence_;
  if (!fence) return;
  if (operation.order_ >= fence->lost_transfer_until_) fence->lost_transfer_ = {};
  forget(operation);
}

void Fence::abandon(Entry& operation) noexcept {
  if (!operation.fence_) return;
  if (operation.kind_ != Kind::flush) operation.fence_->lose(operation.kind_, operation.order_, operation.failure_);
  forget(operation);
}

void Fence::begin_flush(Entry& flush, std::uint64_t order) noexcept {
  flush.fence_ = this;
  flush.order_ = last_posted_flush_ = order;
  flush.kind_ = Kind::flush;
  flush.failure_ = std::exchange(tail_, {});
  pending_flushes_.push_back(flush);
  failed_transfer_ = {};
}

Status Fence::end_flush(Entry& flush) noexcept {
  last_ended_flush_ = flush.order_;
  if (!flush.failure_.ok()) {
    due_ = flush.failure_;
    due_until_ = flush.order_;
  }
  if (due_.ok()) {
    forget(flush);
  } else {
    leave<Entry>(flush);
    failed_flushes_.push_back(flush);
  }
  return due_;
}

void Fence::withdraw_flush(Entry& flush) noexcept {
  const Status loss = flush.failure_;
  forget(flush);
  if (!loss.ok()) leave_for_next_flush(flush.order_, loss);
}

void Fence::hold_ending(Entry& ending) noexcept {
  ending.fence_ = this;
  ending.order_ = UINT64_MAX;
  ending.kind_ = Kind::flush;
  failed_flushes_.push_back(ending);
}

Status Fence::unreported() const noexcept {
  if (!due_.ok()) return due_;
  const Entries& held = held_transfers_.empty() ? held_messages_ : held_transfers_;
  if (!tail_.ok() || held.empty()) return tail_;
  return failure(Code::prior_failed, "an operation failed, and its status has not been read: {}",
                 held.front().failure_.message());
}

}  // namespace heddle::detail
