#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "base/list.hpp"
#include "heddle/memory.hpp"

namespace heddle::detail {

class Cache;

struct CacheLimits {
  std::size_t bytes;
  std::size_t entries;

  /// `lockable` is the locked-memory limit. Half is left for queues, staging buffers, pools and regions.
  static CacheLimits for_host(std::size_t lockable, std::size_t ram) noexcept;
  static CacheLimits for_this_process() noexcept;
};

/// What the caches of one context may hold between them. It evicts from all, so that an idle worker cannot keep the
/// budget from a busy one. Thread-safe. A hit never comes here.
class CacheBudget {
 public:
  /// Room for one entry. It goes back unless it is kept.
  class Share {
   public:
    Share(CacheBudget& budget, std::size_t bytes) noexcept : budget_(&budget), bytes_(bytes) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() {
      if (budget_) budget_->give_back(bytes_);
    }
    void keep() noexcept { budget_ = nullptr; }

   private:
    CacheBudget* budget_;
    std::size_t bytes_;
  };

  explicit CacheBudget(CacheLimits limits) noexcept;
  ~CacheBudget();

  void join(Cache& cache) noexcept;
  void part_with(Cache& cache) noexcept;

  [[nodiscard]] bool could_hold(std::size_t bytes) const noexcept { return bytes <= limits_.bytes; }
  /// Evicts as needed. Throws `Error` if what is in use leaves no room.
  Share reserve(Cache& caller, std::size_t bytes);
  void give_back(std::size_t bytes) noexcept;

  /// For something that a limit of the kernel's or the device's has refused: unpins at least `bytes`, if that much is
  /// idle. Returns whether it unpinned any. `caller` may be null.
  bool make_room(Cache* caller, std::size_t bytes) noexcept;

  /// All but the pinned bytes.
  [[nodiscard]] MemoryCounters counters() noexcept;

 private:
  void reap(const Cache* caller) noexcept;
  void evict(const Cache* caller, std::size_t bytes, std::size_t entries) noexcept;

  const CacheLimits limits_;
  std::atomic<std::size_t> bytes_ = 0;
  std::atomic<std::size_t> entries_ = 0;
  std::mutex mutex_;  ///< Over the list, and over growth of the two sums.
  List<Cache, Cache> caches_;
  MemoryCounters of_departed_;
};

}  // namespace heddle::detail
