#include "memory/cache.hpp"

#include <memory>

#include "heddle/status.hpp"
#include "memory/cache_budget.hpp"
#include "memory/pin_or_page.hpp"

namespace heddle::detail {

static_assert(HEDDLE_ACCESS_LOCAL_WRITE == 1, "it numbers an index");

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

Lease Cache::find_or_add(Range buffer, std::uint32_t access, bool only_if_kept) {
  const bool is_up_to_date = watcher_.is_up_to_date();
  stale_ranges::deliver();
  if (Lease hit = is_up_to_date ? find(buffer, access) : Lease{}) return hit;
  const bool keep = is_up_to_date && watcher_.watch(buffer);
  if (only_if_kept && !keep) return {};
  add_one(misses_);
  return pin_or_page(buffer, access, keep);
}

Lease Cache::register_once(Range buffer, std::uint32_t access) {
  add_one(misses_);
  return pin_or_page(buffer, access, false);
}

Lease Cache::pin_or_page(Range buffer, std::uint32_t access, bool keep) {
  return detail::pin_or_page(traits_.paging, [&](std::uint32_t manner) {
    if (Lease merged = keep ? add(buffer, access | manner, keep, true) : Lease{}) return merged;
    return add(buffer, access | manner, keep, false);
  });
}

Lease Cache::find(Range buffer, std::uint32_t access) noexcept {
  const std::lock_guard lock(mutex_);
  Entry* entry = indexes_[access].find_containing(buffer);
  // Every registration may be read locally.
  if (!entry && access == 0) entry = indexes_[HEDDLE_ACCESS_LOCAL_WRITE].find_containing(buffer);
  if (!entry) return {};
  ++entry->users;
  leave<Entry>(*entry);
  add_one(hits_);
  return {*entry, entry->registration, buffer.start - entry->range.start};
}

/// Empty if a merged range was refused, which says nothing of the buffer alone: its neighbours are not the caller's.
Lease Cache::add(Range buffer, std::uint32_t access, bool keep, bool merge) {
  auto entry = std::make_unique<Entry>(*this, buffer, (access & HEDDLE_ACCESS_ON_DEMAND) == 0);
  // Indexed before its pages are pinned, so that it misses no change to them.
  if (keep) insert(*entry, indexes_[access & HEDDLE_ACCESS_LOCAL_WRITE], merge);
  try {
    CacheBudget::Share share = budget_.reserve(*this, entry->cost());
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
  if (!budget_.could_hold(entry.cost())) return;  // it is about to be refused, so it should displace nothing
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
  }
  // Not left to whichever thread reaps next: a peer may hold its key.
  destroy(&entry);
}

void Cache::destroy(Entry* entry) noexcept {
  const std::size_t cost = entry->cost();
  delete entry;
  budget_.give_back(cost);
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
  dropped.clear_and_dispose([&](Entry* entry) { destroy(entry); });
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
  const std::size_t cost = idle_.front().cost();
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
