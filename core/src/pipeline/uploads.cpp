#include "pipeline/uploads.hpp"

#include <thread>

namespace heddle::detail {

void Uploads::write(Request* request, Status* fault, const void* whole, std::byte* to, Bytes bytes) noexcept {
  while (!bytes.empty()) {
    const CopyQueue::Batch* const open = queue_.open();
    if (!open || open->request != request || open->fault != fault) open_batch(request, fault);
    if (std::exchange(run_whole_, whole) != whole || to != run_target_ + (filled_ - started_)) start_run();
    if (filled_ == started_) run_target_ = to;
    const Bytes part = bytes.first(std::min(bytes.size(), batch_limit_ - filled_));
    copy(queue_.pinned() + filled_ % ring_size, part);
    filled_ += part.size();
    to += part.size();
    bytes = bytes.subspan(part.size());
    if (filled_ == batch_limit_) submit();
  }
  has_grown_ = true;
}

/// A batch does not wrap round the ring.
void Uploads::open_batch(Request* request, Status* fault) noexcept {
  submit();
  // A ring that starts again stays in the processor's cache.
  if (queue_.empty()) freed_ = started_ = filled_ = 0;
  batch_limit_ = std::min(filled_ + longest_batch, round_up(filled_ + 1, ring_size));
  while (queue_.full() || batch_limit_ - freed_ > ring_size) {
    std::this_thread::yield();
    reap();
  }
  queue_.open_batch(request, fault);
}

void Uploads::start_run() noexcept {
  const Bytes run(queue_.pinned() + started_ % ring_size, filled_ - started_);
  if (run.empty()) return;
  queue_.copy(run_target_, run);
  total_.fetch_add(run.size(), std::memory_order_relaxed);
  started_ = filled_;
}

void Uploads::submit() noexcept {
  CopyQueue::Batch* const open = queue_.open();
  if (!open) return;
  start_run();
  open->place = filled_;
  queue_.close_batch();
}

void Uploads::poll() noexcept {
  if (!std::exchange(has_grown_, false)) submit();
  reap();
}

void Uploads::reap() noexcept {
  queue_.reap([&](const CopyQueue::Batch& batch) { freed_ = batch.place; });
}

}  // namespace heddle::detail
