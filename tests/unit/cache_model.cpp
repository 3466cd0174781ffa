// The registration cache against a model that keeps one flat list and searches it from end to end.
#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <list>
#include <numeric>
#include <optional>
#include <random>
#include <tuple>

#include "memory/cache_budget.hpp"
#include "unit/fake_device.hpp"

namespace heddle::detail {
namespace {

struct Wish {
  unsigned worker;
  Range range;
  std::uint32_t access;
  bool up_to_date;
  bool watchable;
  std::size_t device_limit;  ///< The device refuses anything longer.
};

class Model {
 public:
  struct Entry {
    unsigned worker;
    Range range;
    std::uint32_t access;
    std::uint64_t key;
    bool findable;
    unsigned users = 1;
    std::uint64_t idle_since = 0;
  };

  explicit Model(CacheLimits limits) : limits_(limits) {}

  /// Null if it is refused.
  Entry* acquire(const Wish& wish) {
    if (Entry* entry = wish.up_to_date ? find(wish) : nullptr) {
      ++counters.hits;
      ++entry->users;
      return entry;
    }
    ++counters.misses;
    const bool keep = wish.up_to_date && wish.watchable;
    Range merged = wish.range;
    for (const Entry& entry : entries_) {
      if (keep && is_like(entry, wish) && entry.range.overlaps(wish.range)) merged = merged.joined_with(entry.range);
    }
    if (merged != wish.range && merged.size() / 4 <= wish.range.size()) {
      if (Entry* entry = add(wish, merged, keep)) {
        ++merges;
        return entry;
      }
    }
    return add(wish, wish.range, keep);
  }

  void release(Entry& entry) {
    --entry.users;
    entry.idle_since = ++clock_;
    sweep();
  }

  void invalidate(Range pages) {
    for (Entry& entry : entries_) {
      if (entry.range.overlaps(pages) && std::exchange(entry.findable, false)) ++counters.invalidations;
    }
    sweep();
  }

  [[nodiscard]] std::size_t bytes() const {
    return std::accumulate(entries_.begin(), entries_.end(), std::size_t{0},
                           [](std::size_t sum, const Entry& entry) { return sum + entry.range.pages().size(); });
  }
  [[nodiscard]] std::set<std::uint64_t> keys() const {
    std::set<std::uint64_t> keys;
    for (const Entry& entry : entries_) keys.insert(entry.key);
    return keys;
  }

  MemoryCounters counters;
  unsigned merges = 0;

 private:
  static bool is_like(const Entry& entry, const Wish& wish) {
    return entry.findable && entry.worker == wish.worker && entry.access == wish.access;
  }

  /// Of several that would do: the one with the least rights, and then the one that starts last.
  Entry* find(const Wish& wish) {
    Entry* best = nullptr;
    for (Entry& entry : entries_) {
      if (!entry.findable || entry.worker != wish.worker || !entry.range.contains(wish.range)) continue;
      if (wish.access != 0 && entry.access != wish.access) continue;
      if (!best || std::tie(entry.access, best->range.start) < std::tie(best->access, entry.range.start)) best = &entry;
    }
    return best;
  }

  Entry* add(const Wish& wish, Range range, bool keep) {
    const std::size_t cost = range.pages().size();
    if (cost > limits_.bytes) return nullptr;
    for (Entry& entry : entries_) {
      if (keep && is_like(entry, wish) && range.contains(entry.range)) entry.findable = false;
    }
    sweep();
    while (bytes() + cost > limits_.bytes || entries_.size() >= limits_.entries) {
      const auto oldest = std::ranges::min_element(
          entries_, {}, [](const Entry& entry) { return std::pair(entry.users != 0, entry.idle_since); });
      if (oldest->users != 0) return nullptr;
      entries_.erase(oldest);
      ++counters.evictions;
    }
    if (range.size() > wish.device_limit) return nullptr;
    return &entries_.emplace_back(Entry{wish.worker, range, wish.access, ++last_key_, keep});
  }

  void sweep() {
    entries_.remove_if([](const Entry& entry) { return !entry.findable && entry.users == 0; });
  }

  CacheLimits limits_;
  std::list<Entry> entries_;
  std::uint64_t clock_ = 0;
  std::uint64_t last_key_ = 0;
};

/// Three workers' caches on one budget, and the model, given the same random steps.
class Trial {
 public:
  explicit Trial(std::uint64_t seed) : random_(seed) {
    for (int i = 0; i < 3; ++i) caches_.emplace_back(budget_, watcher_, device_.registrar(), Cache::Traits{});
  }

  void step() {
    const std::size_t choice = below(20);
    if (choice == 0) {
      const Range pages = some_range().pages();
      stale_ranges::report(pages);
      model.invalidate(pages);
    } else if (choice < 10 || held_.empty()) {
      acquire();
    } else {
      const auto held = std::next(held_.begin(), static_cast<long>(below(held_.size())));
      model.release(*held->second);
      held_.erase(held);
    }
    compare();
  }

  void expect_no_leak() {
    held_.clear();
    caches_.clear();
    CHECK(device_.live().empty());
    CHECK(budget_.counters().cache_bytes == 0);
    CHECK(budget_.counters().cache_entries == 0);
    CHECK(budget_.counters().hits == model.counters.hits);
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }

  /// On a coarse grid, so that ends often meet, and with the odd byte either way.
  Range some_range() {
    const std::size_t grain = page_size() / 2;
    const std::uintptr_t start = (1000 + below(48)) * grain + below(8) / 7;
    return {start, start + (1 + below(below(8) == 0 ? 40 : 6)) * grain - below(8) / 7};
  }

  void acquire() {
    const Wish wish{.worker = static_cast<unsigned>(below(caches_.size())),
                    .range = some_range(),
                    .access = static_cast<std::uint32_t>(below(2)),
                    .up_to_date = below(30) != 0,
                    .watchable = below(30) != 0,
                    .device_limit = below(10) == 0 ? below(6) * page_size() : Range::top};
    watcher_.up_to_date = wish.up_to_date;
    watcher_.watchable = wish.watchable;
    device_.before_registering = [limit = wish.device_limit](Range range) {
      if (range.size() > limit) throw Error(Code::out_of_resources, "too long");
    };
    Model::Entry* expected = model.acquire(wish);
    if (!expected) {
      REQUIRE_THROWS_AS(caches_[wish.worker].acquire(wish.range, wish.access), Error);
      ++refusals;
      return;
    }
    Lease lease = caches_[wish.worker].acquire(wish.range, wish.access);
    const FakeDevice::Record& record = FakeDevice::behind(lease);
    REQUIRE(lease.remote_key() == expected->key);
    REQUIRE(record.range == expected->range);
    REQUIRE(record.access == expected->access);
    REQUIRE(lease.remote_address() == wish.range.start);
    held_.emplace_back(std::move(lease), expected);
  }

  void compare() {
    stale_ranges::deliver();
    const MemoryCounters counters = budget_.counters();
    REQUIRE(device_.live() == model.keys());
    REQUIRE(counters.hits == model.counters.hits);
    REQUIRE(counters.misses == model.counters.misses);
    REQUIRE(counters.evictions == model.counters.evictions);
    REQUIRE(counters.invalidations == model.counters.invalidations);
    REQUIRE(counters.cache_bytes == model.bytes());
    REQUIRE(counters.cache_entries == model.keys().size());
    REQUIRE(counters.cache_bytes <= limits_.bytes);
    REQUIRE(counters.cache_entries <= limits_.entries);
  }

  std::mt19937_64 random_;
  CacheLimits limits_{(12 + below(200)) * page_size(), 1 + below(60)};
  FakeDevice device_;
  FakeWatcher watcher_;
  CacheBudget budget_{limits_};
  std::deque<Cache> caches_;
  std::list<std::pair<Lease, Model::Entry*>> held_;

 public:
  Model model{limits_};
  unsigned refusals = 0;
};

}  // namespace

TEST_CASE("the cache does what its model does, step for step") {
  std::array<std::uint64_t, 5> seen{};
  for (std::uint64_t seed = 1; seed <= 100; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    for (int step = 0; step < 2000; ++step) {
      CAPTURE(step);
      trial.step();
    }
    trial.expect_no_leak();
    const MemoryCounters& counts = trial.model.counters;
    const std::array<std::uint64_t, 5> now{counts.hits, counts.evictions, counts.invalidations, trial.model.merges,
                                           trial.refusals};
    std::ranges::transform(seen, now, seen.begin(), std::plus{});
  }
  // The steps must reach every kind of outcome, and often.
  CHECK(std::ranges::min(seen) > 1000);
}

}  // namespace heddle::detail
