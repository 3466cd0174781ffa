#include "copy_queue.hpp"

#include <algorithm>

#include "failure.hpp"

namespace heddle::cuda {

CopyQueue::CopyQueue(const Gpu& gpu, std::size_t length) : gpu_(gpu) {
  const CurrentContext current(gpu_);
  gpu_.check(driver().create_stream(&stream_, stream_non_blocking), "cuStreamCreate");
  if (const Result result = driver().allocate_pinned(&pinned_, length, pinned_for_all_contexts);
      result != Result::success) {
    driver().destroy_stream(stream_);
    gpu_.fail_call(result, fmt::format("cuMemHostAlloc of {} bytes", length));
  }
}

CopyQueue::~CopyQueue() {
  try {
    const CurrentContext current(gpu_);
    driver().synchronize_stream(stream_);
    for (Event event : events_) driver().destroy_event(event);
    driver().destroy_stream(stream_);
    driver().free_pinned(pinned_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): after exit, fork or reset, all is gone already
  }
}

void CopyQueue::copy(Address to, Address from, std::size_t length) {
  const CurrentContext current(gpu_);
  gpu_.check(driver().start_copy(to, from, length, stream_), "cuMemcpyAsync");
}

void CopyQueue::mark() try {
  const CurrentContext current(gpu_);
  gpu_.check(driver().record_event(spare_event(), stream_), "cuEventRecord");
  ++marks_;
} catch (...) {
  drain();
  throw;
}

bool CopyQueue::pass_mark() {
  if (marks_ == 0) fail(HEDDLE_CAUSE_OTHER, "the queue of copies on GPU {} has no mark to pass", gpu_.index);
  const auto drop_mark = [&] {
    oldest_ = (oldest_ + 1) % events_.size();
    --marks_;
  };
  try {
    const CurrentContext current(gpu_);
    const Result result = driver().query_event(events_[oldest_]);
    if (result == Result::not_ready) return false;
    gpu_.check(result, "a copy, or cuEventQuery,");
  } catch (...) {
    drain();
    drop_mark();
    throw;
  }
  drop_mark();
  return true;
}

Event CopyQueue::spare_event() {
  if (marks_ == events_.size()) {
    std::ranges::rotate(events_, events_.begin() + static_cast<std::ptrdiff_t>(oldest_));
    oldest_ = 0;
    events_.reserve(events_.size() + 1);
    Event event = nullptr;
    gpu_.check(driver().create_event(&event, event_without_timing), "cuEventCreate");
    events_.push_back(event);
  }
  return events_[(oldest_ + marks_) % events_.size()];
}

void CopyQueue::drain() noexcept {
  try {
    const CurrentContext current(gpu_);
    driver().synchronize_stream(stream_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): without a context, no copy is running
  }
}

}  // namespace heddle::cuda
