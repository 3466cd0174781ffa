#include "memory/cache_budget.hpp"

#include <unistd.h>

#include <algorithm>
#include <limits>

#include "base/failure.hpp"
#include "common/lock_limit.hpp"
#include "memory/cache.hpp"

namespace heddle::detail {
namespace {

std::size_t excess(std::size_t amount, std::size_t limit) noexcept { return std::max(amount, limit) - limit; }

}  // namespace

CacheLimits CacheLimits::for_host(std::size_t lockable, std::size_t ram) noexcept {
  const std::size_t bytes = std::min(lockable / 2, ram / 4);
  return {bytes, std::clamp<std::size_t>(bytes / 65536, 256, 65536)};
}

CacheLimits CacheLimits::for_this_process() noexcept {
  return for_host(lock_limit(), static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES)) * page_size());
}

CacheBudget::CacheBudget(CacheLimits limits) noexcept : limits_(limits) {}

CacheBudget::~CacheBudget() = default;

void CacheBudget::join(Cache& cache) noexcept {
  const std::lock_guard lock(mutex_);
  caches_.push_back(cache);
}

void CacheBudget::part_with(Cache& cache) noexcept {
  const std::lock_guard lock(mutex_);
  leave<Cache>(cache);
  cache.add_counts_to(of_departed_);
}

CacheBudget::Share CacheBudget::reserve(Cache& caller, std::size_t bytes) {
  caller.reap(&caller);
  const std::lock_guard lock(mutex_);
  const auto fits = [&] { return bytes_ + bytes <= limits_.bytes && entries_ < limits_.entries; };
  if (could_hold(bytes) && !fits()) {
    reap(&caller);
    evict(&caller, excess(bytes_ + bytes, limits_.bytes), excess(entries_ + 1, limits_.entries));
  }
  if (!fits()) {
    raise(
        Code::out_of_resources,
        "cannot register {}: memory.cache_budget is {} with {} in use, and memory.cache_entries is {} with {} in use. "
        "Raise them, or the locked-memory limit that they follow (ulimit -l, or LimitMEMLOCK= for a service)",
        size_text(bytes), size_text(limits_.bytes), size_text(bytes_), limits_.entries, entries_.load());
  }
  bytes_ += bytes;
  ++entries_;
  return {*this, bytes};
}

void CacheBudget::give_back(std::size_t bytes) noexcept {
  bytes_ -= bytes;
  --entries_;
}

bool CacheBudget::make_room(Cache* caller, std::size_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  const std::size_t before = entries_;
  reap(caller);
  if (entries_ == before) evict(caller, bytes, 1);
  return entries_ < before;
}

void CacheBudget::reap(const Cache* caller) noexcept {
  for (Cache& cache : caches_) cache.reap(caller);
}

/// What only another worker may deregister counts too. Its room comes free when that worker next makes progress.
void CacheBudget::evict(const Cache* caller, std::size_t bytes, std::size_t entries) noexcept {
  for (std::size_t freed = 0, count = 0; freed < bytes || count < entries; ++count) {
    Cache* oldest = nullptr;
    Cache::Time since = Cache::Time::max();
    for (Cache& cache : caches_) {
      if (const auto idle = cache.longest_idle_since(); idle && *idle < since) {
        oldest = &cache;
        since = *idle;
      }
    }
    if (!oldest) break;
    freed += oldest->evict_one();
  }
  reap(caller);
}

MemoryCounters CacheBudget::counters() noexcept {
  const std::lock_guard lock(mutex_);
  reap(nullptr);
  MemoryCounters counters = of_departed_;
  for (Cache& cache : caches_) cache.add_counts_to(counters);
  counters.cache_bytes = bytes_;
  counters.cache_entries = entries_;
  return counters;
}

}  // namespace heddle::detail
