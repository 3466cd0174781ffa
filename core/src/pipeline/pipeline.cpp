#include "pipeline/pipeline.hpp"

#include <thread>

#include "plugin/domain.hpp"

namespace heddle::detail {
namespace {

/// A copy cannot be cancelled, so there is no limit but the driver's, which fails the copies of a GPU that has hung.
template <class Copies, class IsBusy>
void reap_while(Copies& copies, IsBusy is_busy) noexcept {
  for (bool is_first = true; is_busy(copies.queue()); is_first = false) {
    if (!is_first) std::this_thread::yield();
    copies.reap();
  }
}

}  // namespace

Status needs_card_failure(std::string_view why) noexcept {
  return failure(Code::invalid_argument, "only a card can reach the memory of a dmabuf, but {}", why);
}

Pipeline::Pipeline(const DeviceMemory& memory, Completions& completions, EndedCopies& ended,
                   std::atomic<std::uint64_t>& total)
    : domain_(memory.domain), gpu_(memory.gpu), completions_(completions), ended_(ended) {
  if (!gpu_) return;
  downloads_.emplace(*domain_, *gpu_, ended, completions.pool, total);
  uploads_.emplace(*domain_, *gpu_, ended, total);
}

void Pipeline::store(Request& request, std::size_t at, Bytes bytes) noexcept {
  walk_pieces(request.buffer.pieces, at, bytes.size(), [&](const Piece& piece, MutableBytes part, std::size_t done) {
    const Bytes from = bytes.subspan(done, part.size());
    piece.is_on_device ? uploads_->write(&request, nullptr, &piece, part.data(), from) : copy(part.data(), from);
  });
  if (at + bytes.size() == request.buffer.length) uploads_->submit();
}

void Pipeline::deliver(Request& receive, Bytes bytes) noexcept {
  Timers::stop(receive);
  receive.driver = this;
  receive.is_draining = true;
  receive.buffer.length = bytes.size();
  if (!bytes.empty()) store(receive, 0, bytes);
  if (receive.in_flight == 0) return completions_.end(receive);
  completions_.request_turn();
  // A message may outlive its worker, and then no poll will come.
  if (!completions_.is_closed()) return;
  wait();
  ended_.tell_all();
}

bool Pipeline::flush_after_lease(Request& request) noexcept try {
  if (!spare_lease_) spare_lease_ = &leases_.emplace_back(*this);
  FlushingLease& outer = *std::exchange(spare_lease_, spare_lease_->next_spare);
  outer.request = &request;
  outer.inner = request.buffer.lease.pass_through(outer);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void Pipeline::FlushingLease::take_back() noexcept {
  if (Status fault = pipeline.flush(); !fault.ok() && request->status.ok()) request->status = std::move(fault);
  inner.reset();
  next_spare = std::exchange(pipeline.spare_lease_, this);
}

Status Pipeline::flush() const noexcept {
  if (!gpu_) return {};
  return call_domain("cannot show the GPU what the card has written",
                     [&](heddle_error* error) { return domain_->flush(gpu_, error); });
}

Status Pipeline::land_puts() noexcept {
  if (gpu_ && uploads_->queue().serves_regions()) {
    uploads_->submit();
    reap_while(*uploads_, std::mem_fn(&CopyQueue::serves_regions));
  }
  return open_regions_ != 0 ? flush() : Status{};
}

Status Pipeline::leave_regions() noexcept {
  if (gpu_) reap_while(*downloads_, std::mem_fn(&CopyQueue::serves_regions));
  return land_puts();
}

void Pipeline::wait() noexcept {
  if (!gpu_) return;
  const auto has_any = [](const CopyQueue& queue) { return !queue.empty(); };
  uploads_->submit();
  reap_while(*uploads_, has_any);
  reap_while(*downloads_, has_any);
}

void Pipeline::poll() noexcept {
  if (!gpu_) return;
  uploads_->poll();
  downloads_->poll();
}

}  // namespace heddle::detail
