#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>

#include "heddle/memory.hpp"
#include "memory/range_index.hpp"
#include "memory/registration.hpp"
#include "memory/stale_ranges.hpp"

namespace heddle::detail {

class CacheBudget;

/// Says what a cache may keep and trust. Called on the cache's own thread.
class Watcher {
 public:
  /// Whether `stale_ranges` has been told of every change so far.
  virtual bool is_up_to_date() noexcept = 0;
  /// Whether a registration of the range may be kept.
  virtual bool watch(Range range) noexcept = 0;

 protected:
  ~Watcher() = default;
};

/// Which memory is paged on demand.
enum class Paging : std::uint8_t { none, what_cannot_be_pinned, all };

/// One worker's registrations of ordinary buffers with one device. Only that worker looks anything up. Other threads
/// take the lock to invalidate, evict and count, and nobody holds it while calling the provider.
class Cache final : public Hook<Cache>, private stale_ranges::Subscriber {
 public:
  struct Traits {
    Paging paging = Paging::none;  ///< Paged entries spend none of the byte budget.
    bool any_thread = true;        ///< May deregister. Otherwise only the worker's may.
  };

  /// A merged entry is at most this many times as long as the buffer that causes it. Otherwise a walk through a large
  /// array would register all that came before at each step.
  static constexpr std::size_t merge_factor = 4;

  Cache(CacheBudget& budget, Watcher& watcher, Registrar registrar, Traits traits);
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;
  /// No lease may be left.
  ~Cache();

  // These throw `Error` if the budget or the provider refuses.

  /// `access` is 0 or HEDDLE_ACCESS_LOCAL_WRITE: what is kept has no remote right.
  Lease acquire(Range buffer, std::uint32_t access) { return find_or_add(buffer, access, false); }
  /// Likewise, but empty if the registration could not be kept.
  Lease acquire_if_kept(Range buffer, std::uint32_t access) { return find_or_add(buffer, access, true); }
  /// Exactly these bytes, with any rights. The registration ends with the lease.
  Lease register_once(Range buffer, std::uint32_t access);

  /// For transfers that found, or had to make, a registration elsewhere.
  void count(bool hit) noexcept { add_one(hit ? hits_ : misses_); }

  /// Deregisters the entries that have been dropped, if `caller` may. Takes no lock if there are none.
  void reap(const Cache* caller) noexcept;

  // For the budget, from any thread.

  using Time = std::chrono::steady_clock::time_point;
  [[nodiscard]] std::optional<Time> longest_idle_since() noexcept;
  /// Drops the entry that has been idle longest, and returns the bytes that it pins.
  std::size_t evict_one() noexcept;
  void add_counts_to(MemoryCounters& counters) noexcept;

 private:
  /// In an index while it may be hit. Without users it is in `idle_` if indexed, and otherwise in `dropped_`.
  struct Entry final : Indexed, Hook<Entry>, Lender {
    Entry(Cache& owner, Range covered, bool is_pinned) noexcept : Indexed{{}, covered}, cache(owner), pins(is_pinned) {}
    void take_back() noexcept override { cache.release(*this); }
    [[nodiscard]] bool is_indexed() const noexcept { return Indexed::is_linked(); }
    [[nodiscard]] std::size_t cost() const noexcept { return pins ? range.pages().size() : 0; }

    Cache& cache;
    bool pins;
    Registration registration;
    std::size_t users = 1;
    Time idle_since;
  };
  using Index = RangeIndex<Entry>;

  /// For a counter that only the worker writes.
  static void add_one(std::atomic<std::uint64_t>& counter) noexcept {
    counter.store(counter.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

  void on_stale(Range pages) noexcept override;
  Lease find_or_add(Range buffer, std::uint32_t access, bool only_if_kept);
  Lease find(Range buffer, std::uint32_t access) noexcept;
  Lease pin_or_page(Range buffer, std::uint32_t access, bool keep);
  Lease add(Range buffer, std::uint32_t access, bool keep, bool merge);
  void insert(Entry& entry, Index& index, bool merge) noexcept;
  void release(Entry& entry) noexcept;
  void drop(Entry& entry) noexcept;
  void destroy(Entry* entry) noexcept;

  CacheBudget& budget_;
  Watcher& watcher_;
  Registrar registrar_;
  Traits traits_;

  std::mutex mutex_;
  std::array<Index, 2> indexes_;  ///< By access.
  List<Entry, Entry> idle_;       ///< Longest idle first.
  List<Entry, Entry> dropped_;
  std::atomic<bool> has_dropped_ = false;
  std::atomic<std::uint64_t> hits_ = 0;
  std::atomic<std::uint64_t> misses_ = 0;
  std::uint64_t evictions_ = 0;
  std::uint64_t invalidations_ = 0;
};

}  // namespace heddle::detail
