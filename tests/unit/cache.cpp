// What the model does not cover: threads, the queue of stale ranges, and the default limits.
#include <doctest/doctest.h>

#include <future>
#include <random>
#include <thread>
#include <vector>

#include "memory/cache_budget.hpp"
#include "unit/fake_device.hpp"

namespace heddle::detail {
namespace {

Range nth(std::size_t index) { return {(index + 1) * mib, (index + 2) * mib}; }

struct Caches {
  explicit Caches(CacheLimits limits, Cache::Traits traits = {})
      : budget(limits),
        first(budget, watcher, device.registrar(), traits),
        second(budget, watcher, device.registrar(), traits) {}

  FakeDevice device;
  FakeWatcher watcher;
  CacheBudget budget;
  Cache first;
  Cache second;
};

}  // namespace

TEST_CASE("the default limits follow the locked-memory limit, within the host's memory") {
  constexpr std::size_t ram = 65536 * mib;
  CHECK(CacheLimits::for_host(8 * mib, ram).bytes == 4 * mib);
  CHECK(CacheLimits::for_host(8 * mib, ram).entries == 256);
  CHECK(CacheLimits::for_host(1024 * mib, ram).entries == 8192);
  CHECK(CacheLimits::for_host(~std::size_t{0}, ram).bytes == ram / 4);
  CHECK(CacheLimits::for_host(~std::size_t{0}, ram).entries == 65536);
  CHECK(CacheLimits::for_host(0, ram).bytes == 0);
}

TEST_CASE("a walk through an array in overlapping steps registers each byte only a few times, and then never") {
  Caches caches({4096 * mib, 4096});
  std::size_t registered = 0;
  caches.device.before_registering = [&](Range range) { registered += range.size(); };
  const auto walk = [&] {
    for (std::size_t i = 0; i < 1000; ++i) caches.first.acquire({nth(i).start, nth(i).end + 100}, 0);
  };
  walk();
  CHECK(registered < 3000 * mib);
  const std::uint64_t made = caches.device.made();
  walk();
  CHECK(caches.device.made() == made);
}

TEST_CASE("a change during a registration keeps it from being hit") {
  Caches caches({64 * mib, 64});
  caches.device.before_registering = [&](Range range) {
    stale_ranges::report(range);
    stale_ranges::deliver();
  };
  caches.first.acquire(nth(0), 0);
  CHECK(caches.device.live().empty());
}

TEST_CASE("more reports than the queue holds invalidate everything, and as many as it holds do not") {
  Caches caches({64 * mib, 64});
  caches.first.acquire(nth(0), 0);
  const auto report = [](std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) stale_ranges::report(nth(9));
  };
  report(stale_ranges::capacity);
  CHECK(caches.first.acquire(nth(0), 0).remote_key() == 1);
  report(stale_ranges::capacity);
  stale_ranges::report(nth(0));
  CHECK(caches.first.acquire(nth(0), 0).remote_key() == 2);
}

TEST_CASE("a worker hits while another is held up in the provider, and invalidation passes both") {
  Caches caches({64 * mib, 64});
  caches.first.acquire(nth(0), 0);
  std::promise<void> entered;
  std::promise<void> may_leave;
  caches.device.before_registering = [&](Range range) {
    if (range != nth(1)) return;
    entered.set_value();
    may_leave.get_future().wait();
  };
  std::jthread other([&] { caches.second.acquire(nth(1), 0); });
  entered.get_future().wait();
  CHECK(caches.first.acquire(nth(0), 0).remote_key() == 1);
  stale_ranges::report(nth(0));
  CHECK(caches.first.acquire(nth(0), 0).remote_key() == 2);
  may_leave.set_value();
}

TEST_CASE("what only its own worker may deregister is left to it, and its room then comes free") {
  Caches caches({2 * mib, 64}, {.any_thread = false});
  caches.first.acquire(nth(0), 0);
  caches.first.acquire(nth(1), 0);
  CHECK_THROWS_WITH_AS(caches.second.acquire(nth(2), 0), doctest::Contains("memory.cache_budget is 2 MiB"), Error);
  CHECK(caches.device.live() == std::set<std::uint64_t>{1, 2});
  caches.first.reap(&caches.first);
  caches.second.acquire(nth(2), 0);
  CHECK(caches.device.live() == std::set<std::uint64_t>{2, 3});
}

TEST_CASE("entries that pin nothing spend no bytes") {
  Caches caches({0, 2}, {.paging = Paging::all});
  for (std::size_t i = 0; i < 3; ++i) caches.first.acquire(nth(i), 0);
  CHECK(caches.device.live() == std::set<std::uint64_t>{2, 3});
}

TEST_CASE("only what cannot be pinned is paged") {
  Caches caches({mib, 8}, {.paging = Paging::what_cannot_be_pinned});
  const Lease pinned = caches.first.acquire(nth(0), 0);
  CHECK(FakeDevice::behind(pinned).access == 0);
  for (int use = 0; use < 2; ++use)
    CHECK(FakeDevice::behind(caches.first.acquire(nth(1), 0)).access == HEDDLE_ACCESS_ON_DEMAND);
  CHECK(caches.device.made() == 2);
}

TEST_CASE("a registration for one use is exact, spends the budget, and is never hit") {
  Caches caches({2 * mib, 8});
  caches.first.acquire(nth(0), 0);
  {
    const Range part{nth(0).start + 1, nth(0).end - 1};
    const Lease lease = caches.first.register_once(part, HEDDLE_ACCESS_REMOTE_READ);
    CHECK(FakeDevice::behind(lease).range == part);
    CHECK(caches.budget.counters().cache_bytes == 2 * mib);
    CHECK(caches.first.acquire(part, 0).remote_key() == 1);
  }
  CHECK(caches.device.live() == std::set<std::uint64_t>{1});
}

TEST_CASE("threads that evict and invalidate each other's entries never lose one that is in use") {
  FakeDevice device;
  CacheBudget budget({12 * mib, 10});
  std::atomic<unsigned> faults = 0;
  const auto work = [&](unsigned seed) {
    FakeWatcher watcher;
    Cache cache(budget, watcher, device.registrar(), {});
    std::mt19937 random(seed);
    for (int i = 0; i < 20'000; ++i) {
      const Range range = nth(random() % 8);
      try {
        const Lease lease = cache.acquire(range, 0);
        const std::uint64_t key = lease.remote_key();
        const bool changes = i % 8 == 0;
        if (changes) stale_ranges::report(range);
        if (changes && cache.acquire(range, 0).remote_key() == key) ++faults;
        if (!device.live().contains(key)) ++faults;
      } catch (const Error& error) {
        if (error.code() != Code::out_of_resources) ++faults;
      }
    }
  };
  {
    std::vector<std::jthread> threads;
    for (unsigned seed = 1; seed <= 4; ++seed) threads.emplace_back(work, seed);
  }
  CHECK(faults == 0);
  CHECK(budget.counters().evictions > 0);
  CHECK(budget.counters().cache_bytes == 0);
  CHECK(device.live().empty());
}

}  // namespace heddle::detail
