#include "pipeline/copy_queue.hpp"

#include "plugin/domain.hpp"

namespace heddle::detail {
namespace {

constexpr std::string_view copy_failed = "cannot copy device memory";

}  // namespace

void EndedCopies::add(Request& request, const Status& status) noexcept {
  if (!status.ok() && !request.has_lost_copy) {
    request.status = status;
    request.has_lost_copy = request.status_is_final = true;
  }
  if (request.has_ended_copies) return void(--request.in_flight);
  request.has_ended_copies = true;
  request.next_spare = nullptr;
  (first_ ? last_->next_spare : first_) = &request;
  last_ = &request;
}

std::size_t EndedCopies::tell_all() noexcept {
  std::size_t count = 0;
  for (; first_; ++count) {
    Request& request = *std::exchange(first_, first_->next_spare);
    request.has_ended_copies = false;
    if (request.has_lost_copy && !request.is_draining) request.driver->cancel(request, Status(request.status));
    if (--request.in_flight == 0) request.driver->on_copies_ended(request);
  }
  return count;
}

CopyQueue::CopyQueue(const heddle_domain& domain, const heddle_gpu& gpu, std::size_t size, std::size_t most_batches,
                     EndedCopies& ended)
    : domain_(domain), ended_(ended), batches_(most_batches), queue_(nullptr, domain.close_queue) {
  heddle_copy_queue* queue = nullptr;
  void* pinned = nullptr;
  require_of_domain("cannot pin the buffers through which device memory is copied",
                    [&](heddle_error* error) { return domain.open_queue(&gpu, size, &queue, &pinned, error); });
  queue_.reset(queue);
  pinned_ = static_cast<std::byte*>(pinned);
}

CopyQueue::Batch& CopyQueue::open_batch(Request* request, Status* fault) noexcept {
  batches_.push_back({.request = request, .fault = fault, .is_for_region = !request || request->owner == Owner::core});
  is_open_ = true;
  for_regions_ += batches_.back().is_for_region ? 1 : 0;
  if (request) {
    ++request->in_flight;
    ++request->copies;
    request->started = true;
  }
  return batches_.back();
}

void CopyQueue::copy(std::byte* to, Bytes from) noexcept {
  Status& status = batches_.back().status;
  if (!status.ok()) return;
  status = call_domain(copy_failed, [&](heddle_error* error) {
    return domain_.copy(queue_.get(), to, from.data(), from.size(), error);
  });
}

void CopyQueue::close_batch() noexcept {
  Batch& batch = batches_.back();
  const Status marking =
      call_domain(copy_failed, [&](heddle_error* error) { return domain_.mark(queue_.get(), error); });
  batch.has_mark = marking.ok();
  if (batch.status.ok()) batch.status = marking;
  is_open_ = false;
}

bool CopyQueue::oldest_has_ended() noexcept {
  if (batches_.size() <= (is_open_ ? 1U : 0U)) return false;
  Batch& batch = batches_.front();
  if (!batch.has_mark) return true;
  bool is_pending = false;
  const Status outcome = call_domain(copy_failed, [&](heddle_error* error) {
    const heddle_result result = domain_.pass_mark(queue_.get(), error);
    is_pending = result == HEDDLE_FULL;
    return is_pending ? HEDDLE_OK : result;
  });
  if (batch.status.ok()) batch.status = outcome;
  return !is_pending;
}

void CopyQueue::drop_oldest() noexcept {
  const Batch& batch = batches_.front();
  for_regions_ -= batch.is_for_region ? 1 : 0;
  if (batch.request) {
    --batch.request->copies;
    ended_.add(*batch.request, batch.status);
  } else if (batch.fault->ok()) {
    *batch.fault = batch.status;
  }
  batches_.pop_front();
}

}  // namespace heddle::detail
