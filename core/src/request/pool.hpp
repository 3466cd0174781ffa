#pragma once

#include <deque>

#include "base/counted.hpp"
#include "common/host_only.hpp"
#include "request/request.hpp"

namespace heddle::detail {

/// A worker's requests. It grows to the most that were ever needed at once, so the steady state allocates nothing.
class RequestPool {
 public:
  RequestPool(Completions& completions, Counted& worker) : completions_(completions), worker_(worker) {}

  /// Null if memory has run out.
  Request* take() noexcept { return has_spare() ? &take_spare() : take_new(); }
  [[nodiscard]] bool has_spare() const noexcept { return spare_ != nullptr; }
  /// Likewise, and no buffer can be device memory.
  [[nodiscard]] bool has_spare_for_host() const noexcept { return is_host_only(spare_); }
  Request& take_spare() noexcept { return *std::exchange(spare_, spare_->next_spare); }

  /// May destroy the worker.
  void give_back(Request& request) noexcept {
    request.id += most_requests;
    if (request.needs_reset) [[unlikely]]
      return reset(request);
    request.next_spare = std::exchange(spare_, &request);
  }

  /// Null unless `id`, which may come from a peer, names a pending request.
  Request* find(std::uint64_t id) noexcept {
    const auto index = id % most_requests;
    return index < by_index_.size() && by_index_[index]->id == id && !by_index_[index]->has_ended() ? by_index_[index]
                                                                                                    : nullptr;
  }

  /// The `Worker` is going. From now on each request that is in use holds a reference to its state.
  void outlive_worker() noexcept;

 private:
  static constexpr std::uint64_t most_requests = std::uint64_t{1} << 31;

  Request* take_new() noexcept;
  void reset(Request& request) noexcept;

  Request* spare_ = nullptr;
  Request* late_spare_ = nullptr;  ///< In place of that once the worker has gone, to keep the test off the hot path.
  bool outlives_worker_ = false;
  Completions& completions_;
  Counted& worker_;
  std::deque<Request> all_;
  std::vector<Request*> by_index_;
};

}  // namespace heddle::detail
