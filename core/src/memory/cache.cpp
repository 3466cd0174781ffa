#include "memory/cache.hpp"

#include <memory>

#include "heddle/status.hpp"
#include "memory/cache_budget.hpp"

namespace heddle::detail {

static_assert(HEDDLE_ACCESS_LOCAL_WRITE == 1 && HEDDLE_ACCESS_REMOTE_READ == 2, "they number the indexes");

Cache::Cache(CacheBudget& budget, Watcher& watcher, Registrar registrar, Traits traits)
    : budget_(budget), watcher_(watcher), registrar_(std::move(registrar)), traits_(traits) {
  stale_ranges::subscribe(*this);
  budget_.join(*this);
}

Cache::~Cache() {
  stale_ranges::unsubscribe(*this);
  budget_.part_with(*this);
  while (!idle_.empty()) drop(idle_.front());
  reap(this);
}

Lease Cache::acquire(Range buffer, std::uint32_t access) {
  const bool is_up_to_date = watcher_.is_up_to_date();
  stale_ranges::deliver();
  if (Lease hit = is_up_to_date ? find(buffer, access) : Lease{}) return hit;
  add_one(misses_);
  const bool keep = is_up_to_date && watcher_.watch(buffer);
  if (Lease merged = keep ? add(buffer, access, keep, true) : Lease{}) return merged;
  return add(buffer, access, keep, false);
}

Lease Cache::find(Range buffer, std::uint32_t access) noexcept {
  const std::lock_guard lock(mutex_);
  Entry* entry = indexes_[access].find_containing(buffer);
  // Every registration may be read locally.
  for (std::size_t other = 1; !entry && access == 0 && other < indexes_.size(); ++other) {
    entry = indexes_[other].find_containing(buffer);
  }
  if (!entry) return {};
  ++entry->users;
  leave<Entry>(*entry);
  add_one(hits_);
  return {*entry, entry->registration, buffer.start - entry->range.start};
}

/// Empty if a merged range was refused, which says nothing of the buffer alone: its neighbours are not the caller's.
Lease Cache::add(Range buffer, std::uint32_t access, bool keep, bool merge) {
  auto entry = std::make_unique<Entry>(*this, buffer);
  // Indexed before its pages are pinned, so that it misses no change to them.
  if (keep) insert(*entry, indexes_[access], merge);
  try {
    CacheBudget::Share share = budget_.reserve(*this, cost_of(entry->range));
    entry->registration = registrar_(entry->range, access);
    share.keep();
  } catch (...) {
    const std::lock_guard lock(mutex_);
    entry->Indexed::unlink();
    if (entry->range == buffer) throw;
    return {};
  }
  Entry& added = *entry.release();
  return {added, added.registration, buffer.start - added.range.start};
}

void Cache::insert(Entry& entry, Index& index, bool merge) noexcept {
  const std::lock_guard lock(mutex_);
  Range merged = entry.range;
  if (merge) index.for_each_overlapping(entry.range, [&](Entry& other) { merged = merged.joined_with(other.range); });
  if (merged.size() / merge_factor <= entry.range.size()) entry.range = merged;
  if (!budget_.could_hold(cost_of(entry.range))) return;  // it is about to be refused, so it should displace nothing
  index.for_each_overlapping(entry.range, [&](Entry& other) {
    if (entry.range.contains(other.range)) drop(other);
  });
  index.insert(entry);
}

void Cache::release(Entry& entry) noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (--entry.users != 0) return;
    if (entry.is_indexed()) {
      entry.idle_since = Time::clock::now();
      return idle_.push_back(entry);
    }
    drop(entry);
  }
  reap(this);
}

/// It will not be hit again. Under the lock.
void Cache::drop(Entry& entry) noexcept {
  entry.Indexed::unlink();
  if (entry.users != 0) return;
  leave<Entry>(entry);
  dropped_.push_back(entry);
  has_dropped_ = true;
}

void Cache::reap(const Cache* caller) noexcept {
  if (!has_dropped_ || (caller != this && !traits_.any_thread)) return;
  List<Entry, Entry> dropped;
  {
    const std::lock_guard lock(mutex_);
    dropped.swap(dropped_);
    has_dropped_ = false;
  }
  dropped.clear_and_dispose([&](Entry* entry) {
    const std::size_t cost = cost_of(entry->range);
    delete entry;
    budget_.give_back(cost);
  });
}

void Cache::on_stale(Range pages) noexcept {
  const std::lock_guard lock(mutex_);
  for (Index& index : indexes_) {
    index.for_each_overlapping(pages, [&](Entry& entry) {
      ++invalidations_;
      drop(entry);
    });
  }
}

std::optional<Cache::Time> Cache::longest_idle_since() noexcept {
  const std::lock_guard lock(mutex_);
  return idle_.empty() ? std::nullopt : std::optional(idle_.front().idle_since);
}

std::size_t Cache::evict_one() noexcept {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return 0;
  const std::size_t cost = cost_of(idle_.front().range);
  drop(idle_.front());
  ++evictions_;
  return cost;
}

void Cache::add_counts_to(MemoryCounters& counters) noexcept {
  const std::lock_guard lock(mutex_);
  counters.hits += hits_;
  counters.misses += misses_;
  counters.evictions += evictions_;
  counters.invalidations += invalidations_;
}

}  // namespace heddle::detail
