#pragma once

#include <optional>

#include "peer/worker_parts.hpp"

namespace heddle::detail {

/// `Worker::shutdown`: closes every connection in good order, and then ends the receives that are left.
class Shutdown {
 public:
  explicit Shutdown(WorkerParts& worker) noexcept : worker_(worker) {}

  Ticket start(std::chrono::nanoseconds timeout) noexcept;
  /// The worker is being destroyed.
  void cancel(const Status& cause) noexcept { worker_.completions.end_all(waiters_, cause); }

 private:
  void on_all_closed(const Status& outcome);

  WorkerParts& worker_;
  RequestQueue waiters_;
  std::optional<Status> outcome_;
};

}  // namespace heddle::detail
