// Hits the registration cache, on a device that registers for nothing. hit-cost.sh counts and times it.
//
// Usage: cache-hit ENTRIES HITS watched|unwatched
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "memory/cache.hpp"
#include "memory/cache_budget.hpp"
#include "memory/monitor.hpp"

using namespace heddle::detail;

// Callgrind counts within this only.
extern "C" [[gnu::noinline]] std::uint64_t measured_hit(Cache& cache, Range buffer) {
  return cache.acquire(buffer, HEDDLE_ACCESS_LOCAL_WRITE).remote_address();
}

namespace {

struct OptionalMonitor final : Watcher {
  bool is_up_to_date() noexcept override { return !monitor || monitor->is_up_to_date(); }
  bool watch(Range range) noexcept override { return !monitor || monitor->watch(range); }

  UnmapMonitor* monitor = nullptr;
};

Registration register_for_nothing(Range range, std::uint32_t) {
  return {new heddle_registration{.remote_address = range.start}, [](heddle_registration* made) { delete made; }};
}

double nanoseconds_a_hit(std::size_t entries, std::size_t hits, bool watched) {
  const Mapping pages = map_pages(entries * page_size());
  const auto nth = [&](std::size_t index) { return Range::of({pages.get() + index * page_size(), page_size()}); };
  OptionalMonitor watcher;
  if (watched) watcher.monitor = &UnmapMonitor::get();
  CacheBudget budget({entries * page_size(), entries});
  Cache cache(budget, watcher, register_for_nothing, {});
  for (std::size_t index = 0; index < entries; ++index) cache.acquire(nth(index), HEDDLE_ACCESS_LOCAL_WRITE);

  std::vector<Range> order(hits);
  std::mt19937_64 random(1);
  std::ranges::generate(order, [&] { return nth(random() % entries); });
  const auto start = std::chrono::steady_clock::now();
  for (const Range buffer : order) {
    if (measured_hit(cache, buffer) != buffer.start) throw std::runtime_error("the wrong entry was hit");
  }
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  const heddle::MemoryCounters counters = budget.counters();
  if (counters.hits != hits || counters.cache_entries != entries) throw std::runtime_error("not all were hits");
  return time.count() / static_cast<double>(hits);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: cache-hit ENTRIES HITS watched|unwatched");
  std::printf("%.0f\n", nanoseconds_a_hit(std::stoul(argv[1]), std::stoul(argv[2]), argv[3] == std::string("watched")));
} catch (const std::exception& error) {
  std::fprintf(stderr, "cache-hit: %s\n", error.what());
  return 1;
}
