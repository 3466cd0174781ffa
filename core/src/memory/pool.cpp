#include "memory/pool.hpp"

#include <linux/mman.h>

#include <cstring>

namespace heddle::detail {
namespace {

constexpr std::size_t block = 4096;  // what O_DIRECT needs
constexpr std::size_t largest_shared_slab = std::size_t{64} << 20;

Mapping map_slab(std::size_t size, bool huge_pages) {
  if (!huge_pages) return map_pages(size);
  void* reserved =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_HUGE_2MB, -1, 0);
  if (reserved != MAP_FAILED) return {static_cast<std::byte*>(reserved), Unmap{size}};

  // A transparent huge page needs an aligned address, so map more and cut both ends off.
  const Range whole = Range::of({map_pages(size + Pool::huge_page).release(), size + Pool::huge_page});
  const std::uintptr_t start = round_up(whole.start, Pool::huge_page);
  for (const Range end : {Range{whole.start, start}, Range{start + size, whole.end}}) {
    if (end.size() != 0) ::munmap(end.bytes().data(), end.size());
  }
  Mapping pages(reinterpret_cast<std::byte*>(start), Unmap{size});
  ::madvise(pages.get(), size, MADV_HUGEPAGE);
  return pages;
}

}  // namespace

Pool::Piece& Pool::take(std::size_t size) {
  const std::size_t alignment = size < block ? cache_line : block;
  const std::size_t rounded = round_up(size, alignment);
  std::unique_lock lock(mutex_);
  Piece& piece = carve(find_or_add(rounded, alignment, lock), rounded, alignment);
  const std::uintptr_t used_end = std::clamp(piece.slab->used_end, piece.range.start, piece.range.start + size);
  piece.slab->used_end = std::max(piece.slab->used_end, piece.range.end);
  lock.unlock();
  // Not by discarding the pages: a device would keep the old ones.
  std::memset(piece.range.bytes().data(), 0, used_end - piece.range.start);
  return piece;
}

/// A free piece that is long enough. The lock is released while a slab is made.
Pool::Piece& Pool::find_or_add(std::size_t size, std::size_t alignment, std::unique_lock<std::mutex>& lock) {
  if (Piece* piece = best_fit(size, alignment)) return *piece;

  // Slabs grow with the pool, which keeps them few and their unused ends small.
  const std::size_t least = round_up(size, huge_page);
  const std::size_t wanted = std::max(least, round_up(std::min(total_ / 2, largest_shared_slab), huge_page));
  lock.unlock();
  std::list<Slab> made;
  try {
    made = make_slab(wanted);
  } catch (const Error&) {
    if (wanted == least) throw;
    made = make_slab(least);
  }
  lock.lock();
  Piece& whole = made.front().pieces.front();
  slabs_.splice(slabs_.end(), made);
  free_.insert(whole);
  total_ += whole.range.size();
  spare_ += whole.range.size();
  return whole;
}

std::list<Pool::Slab> Pool::make_slab(std::size_t size) const {
  std::list<Slab> made(1);
  Slab& slab = made.front();
  slab.pages = map_slab(size, huge_pages_);
  slab.range = Range::of({slab.pages.get(), size});
  // A fork copies pinned pages at once, and fails if that takes reserved huge pages that the host does not have.
  ::madvise(slab.pages.get(), size, MADV_DONTFORK);
  Piece& whole = slab.pieces.emplace_back();
  whole.range = slab.range;
  whole.slab = made.begin();
  whole.self = slab.pieces.begin();
  arenas_.add(slab.range, true);
  return made;
}

Pool::Piece* Pool::best_fit(std::size_t size, std::size_t alignment) noexcept {
  // The smallest that is long enough, or else the smallest that is so however it is aligned.
  for (const std::size_t least : {size, size + alignment - cache_line}) {
    const auto found = free_.lower_bound(BySize::type{least, 0});
    if (found != free_.end() && round_up(found->range.start, alignment) + size <= found->range.end) return &*found;
  }
  return nullptr;
}

Pool::Piece& Pool::carve(Piece& piece, std::size_t size, std::size_t alignment) {
  const std::uintptr_t start = round_up(piece.range.start, alignment);
  const Range before{piece.range.start, start};
  const Range after{start + size, piece.range.end};
  std::list<Piece> rests((before.size() != 0 ? 1 : 0) + (after.size() != 0 ? 1 : 0));  // what can fail comes first

  if (piece.range == piece.slab->range) spare_ -= piece.range.size();
  free_.erase(free_.iterator_to(piece));
  piece.range = {start, start + size};
  for (const auto& [range, place] : {std::pair{before, piece.self}, {after, std::next(piece.self)}}) {
    if (range.size() == 0) continue;
    Piece& rest = rests.front();
    rest.range = range;
    rest.slab = piece.slab;
    rest.self = rests.begin();
    piece.slab->pieces.splice(place, rests, rests.begin());
    free_.insert(rest);
  }
  return piece;
}

void Pool::give_back(Piece& piece) noexcept {
  std::list<Slab> retired;
  {
    const std::lock_guard lock(mutex_);
    std::list<Piece>& pieces = piece.slab->pieces;
    const auto absorb = [&](Piece& neighbour) {
      if (!neighbour.is_free()) return;
      piece.range = piece.range.joined_with(neighbour.range);
      free_.erase(free_.iterator_to(neighbour));
      pieces.erase(neighbour.self);
    };
    if (piece.self != pieces.begin()) absorb(*std::prev(piece.self));
    if (std::next(piece.self) != pieces.end()) absorb(*std::next(piece.self));
    free_.insert(piece);
    if (pieces.size() != 1) return;
    spare_ += piece.range.size();
    if (spare_ > spare_limit_) retire(piece.slab, retired);
  }
  unmap(retired);
}

bool Pool::drop_spare_slabs() noexcept {
  std::list<Slab> retired;
  {
    const std::lock_guard lock(mutex_);
    for (auto next = slabs_.begin(); next != slabs_.end();) {
      if (const auto slab = next++; slab->pieces.size() == 1 && slab->pieces.front().is_free()) retire(slab, retired);
    }
  }
  unmap(retired);
  return !retired.empty();
}

void Pool::retire(std::list<Slab>::iterator slab, std::list<Slab>& retired) noexcept {
  free_.erase(free_.iterator_to(slab->pieces.front()));
  total_ -= slab->range.size();
  spare_ -= slab->range.size();
  retired.splice(retired.end(), slabs_, slab);
}

void Pool::unmap(std::list<Slab>& retired) noexcept {
  for (Slab& slab : retired) {
    arenas_.remove(slab.range);
    slab.pages.reset();
  }
}

}  // namespace heddle::detail
