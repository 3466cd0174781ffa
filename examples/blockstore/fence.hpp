#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <random>
#include <utility>

namespace blockstore {

/// Keeps a write that its client has given up from landing on top of a newer one. A write names an epoch, and holds it
/// while it changes the file. A client that is unsure of a write ends the epoch before its next. Thread-safe.
class Fence {
 public:
  struct Epoch {
    std::uint64_t number;
    std::shared_ptr<const Epoch> next;  ///< So that none expires before an earlier one.
  };

  [[nodiscard]] std::shared_ptr<const Epoch> current() const {
    const std::scoped_lock lock(mutex_);
    return current_;
  }
  /// Ends the epoch. The result expires once no write holds that or an earlier one.
  [[nodiscard]] std::weak_ptr<const Epoch> advance() {
    const std::scoped_lock lock(mutex_);
    const auto next = std::make_shared<Epoch>(Epoch{current_->number + 1});
    current_->next = next;
    return std::exchange(current_, next);
  }

 private:
  mutable std::mutex mutex_;
  // From a random start, so that a restarted server never counts up to an epoch of the last one.
  std::shared_ptr<Epoch> current_ = std::make_shared<Epoch>(Epoch{std::uint64_t{std::random_device{}()} << 32});
};

}  // namespace blockstore
