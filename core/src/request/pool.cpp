#include "request/pool.hpp"

namespace heddle::detail {

Request* RequestPool::take_new() noexcept try {
  Request* request = late_spare_;
  if (request) {
    late_spare_ = request->next_spare;
  } else {
    if (by_index_.size() == by_index_.capacity()) by_index_.reserve(2 * by_index_.size() + 16);
    request = by_index_.emplace_back(&all_.emplace_back());
    request->completions = &completions_;
    request->id = by_index_.size() - 1;
  }
  request->needs_reset = outlives_worker_;
  if (outlives_worker_) worker_.hold();
  return request;
} catch (const std::bad_alloc&) {
  return nullptr;
}

void RequestPool::reset(Request& request) noexcept {
  request.endpoint = {};
  if (request.destroy_result) std::exchange(request.destroy_result, nullptr)(request.result);
  request.buffer.drop_pieces();
  if (request.header.size() > max_header) request.header = std::vector<std::byte>();
  Fence::abandon(request.fence_entry);
  request.status = {};
  request.needs_reset = false;
  request.next_spare = std::exchange(outlives_worker_ ? late_spare_ : spare_, &request);
  if (outlives_worker_) worker_.release();
}

void RequestPool::outlive_worker() noexcept {
  outlives_worker_ = true;
  late_spare_ = std::exchange(spare_, nullptr);
  std::size_t in_use = all_.size();
  for (const Request* spare = late_spare_; spare; spare = spare->next_spare) --in_use;
  for (Request& request : all_) request.needs_reset = true;
  worker_.hold(in_use);
}

}  // namespace heddle::detail
