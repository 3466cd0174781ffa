#include "protocol/ordering.hpp"

namespace heddle::detail {

void Ordering::fail_dependents(std::uint64_t order, const Status& why) noexcept {
  if (link_.is_stopped) return;
  const Status refusal = fence.fail_dependents(order, why);
  for (; !dependents_.empty() && dependents_.back().order > order; dependents_.pop_back()) {
    Request& message = dependents_.back();
    const bool is_its_own = message.companion && message.companion->order == order;
    if (message.status.ok()) message.status = is_its_own ? why : refusal;
  }
}

void Ordering::tell_fence(Request& request) noexcept {
  if (request.is_flush) {
    if (!request.status.ok()) return fence.withdraw_flush(request.fence_entry);
    if (request.order == last_flush_.place) flushed_puts_ = last_flush_.puts;
    request.status = fence.end_flush(request.fence_entry);
    return;
  }
  leave<Dependent>(request);
  if (is_in<Unlanded>(request)) fail_dependents(request.order, request.status);
  // A child fails its parent, and a payload that its receiver refused was delivered.
  if (request.owner == Owner::parent || request.status.code() == Code::refused) return;
  const Fence::Kind kind = request.is_transfer ? Fence::Kind::transfer : Fence::Kind::message;
  fence.hold(request.fence_entry, kind, request.order, request.status);
}

}  // namespace heddle::detail
