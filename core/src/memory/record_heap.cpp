// A chunk is a `Chunk`, then blocks, then a header of size 0. A block is a header and either a record or a hole. A hole
// ends with its size, so that the next block can find its start. No two holes are neighbours.
#include "memory/record_heap.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <bitset>
#include <memory>

#include "memory/range.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t smallest_page = 4096;
constexpr std::size_t heap_chunk_size = std::size_t{1} << 20;
constexpr std::size_t largest_heap_chunk = std::size_t{4} << 20;
// A smaller one fits no record, and only waits to merge.
constexpr std::size_t smallest_listed_hole = 64;
// What may be resident beyond half as much again as the records: while they come and go, and after a trim.
constexpr std::size_t busy_slack = std::size_t{512} * 1024;
constexpr std::size_t idle_slack = std::size_t{128} * 1024;
// So that one trim holds up its thread for a few milliseconds at most.
constexpr int chunks_in_a_trim = 8;

constexpr std::size_t with_gaps(std::size_t bytes) noexcept { return bytes + bytes / 2; }

constexpr unsigned class_of_hole(std::size_t size) noexcept {
  const std::size_t shift = std::bit_width(size) - 3;
  return static_cast<unsigned>((shift - 4) * 4 + (size >> shift & 3));
}
static_assert(class_of_hole(smallest_listed_hole) == 0 && class_of_hole(largest_heap_chunk - 1) == 63);

std::uint32_t& size_of_hole_before(std::byte* block) noexcept { return reinterpret_cast<std::uint32_t*>(block)[-1]; }

}  // namespace

/// It lies where a record would.
struct RecordHeap::Hole : Hook<Hole> {};

struct alignas(16) RecordHeap::Chunk : Hook<Chunk>, Hook<Sparse> {
  std::byte* start() noexcept { return reinterpret_cast<std::byte*>(this); }
  // Headers lie in the middle of a grain, so each shares its page with the end of the block before it.
  std::byte* first_block() noexcept {
    static_assert(sizeof(Chunk) % grain == 0 && 2 * sizeof(Header) == grain);
    return start() + sizeof(Chunk) + sizeof(Header);
  }
  std::byte* last_header() noexcept { return start() + size - sizeof(Header); }
  void write_header(std::byte* block, std::size_t block_size, Type type) noexcept {
    const auto page = static_cast<std::uint16_t>((block - start()) / smallest_page);
    ::new (block) Header{static_cast<std::uint32_t>(block_size), page, type, false};
  }

  std::size_t size = 0;
  std::size_t resident = 0;
  std::size_t freed = 0;  ///< About the most that compacting it could gain.
  int page_shift = std::countr_zero(page_size());
  std::bitset<largest_heap_chunk / smallest_page> is_resident;
};

RecordHeap::RecordHeap(Mover& mover) noexcept : mover_(mover) {}

RecordHeap::~RecordHeap() {
  for (auto& holes : holes_) holes.clear();
  while (!chunks_.empty()) unmap(chunks_.front());
}

RecordHeap::Chunk& RecordHeap::chunk_of(std::byte* block) noexcept {
  const std::size_t within_page = reinterpret_cast<std::uintptr_t>(block) % smallest_page;
  return *reinterpret_cast<Chunk*>(block - within_page - header_at(block).page * smallest_page);
}

void* RecordHeap::carve(std::size_t size, Type type) noexcept {
  peak_ = std::max(peak_, used_ + size);
  if (resident_ > limit_) make_room();
  Hole* hole = find_hole(size);
  if (!hole) hole = add_chunk(size);
  if (!hole) return nullptr;
  auto* const block = reinterpret_cast<std::byte*>(&header_of(hole));
  Chunk& chunk = chunk_of(block);
  std::byte* const end = block + header_at(block).size;
  unlist(block);
  touch(chunk, block, size);
  chunk.write_header(block, size, type);
  header_at(end).follows_hole = false;
  if (block + size != end) make_hole(chunk, block + size, end);
  used_ += size;
  return block + sizeof(Header);
}

RecordHeap::Hole* RecordHeap::find_hole(std::size_t size) noexcept {
  const unsigned own = class_of_hole(size);
  if (!holes_[own].empty() && header_of(&holes_[own].front()).size >= size) return &holes_[own].front();
  const std::uint64_t larger = classes_with_holes_ & ~std::uint64_t{1} << own;
  return larger == 0 ? nullptr : &holes_[std::countr_zero(larger)].front();
}

RecordHeap::Hole* RecordHeap::add_chunk(std::size_t size) noexcept {
  const std::size_t length = std::max(heap_chunk_size, round_up(sizeof(Chunk) + grain + size, page_size()));
  void* pages = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  // A huge page would be resident as a whole. A kernel that refuses this has none.
  ::madvise(pages, length, MADV_NOHUGEPAGE);
  Chunk& chunk = *::new (pages) Chunk;
  chunk.size = length;
  chunks_.push_back(chunk);
  touch(chunk, chunk.first_block(), 0);
  touch(chunk, chunk.last_header(), 0);
  chunk.write_header(chunk.last_header(), 0, pinned);
  make_hole(chunk, chunk.first_block(), chunk.last_header());
  return reinterpret_cast<Hole*>(chunk.first_block() + sizeof(Header));
}

void RecordHeap::unmap(Chunk& chunk) noexcept {
  const std::size_t length = chunk.size;
  resident_ -= chunk.resident;
  std::destroy_at(&chunk);
  ::munmap(&chunk, length);
}

void RecordHeap::make_hole(Chunk& chunk, std::byte* start, std::byte* end) noexcept {
  const std::size_t size = end - start;
  chunk.write_header(start, size, vacant);
  size_of_hole_before(end) = static_cast<std::uint32_t>(size);
  header_at(end).follows_hole = true;
  if (size < smallest_listed_hole) return;
  const unsigned index = class_of_hole(size);
  holes_[index].push_front(*::new (start + sizeof(Header)) Hole);
  classes_with_holes_ |= std::uint64_t{1} << index;
}

void RecordHeap::unlist(std::byte* block) noexcept {
  const std::size_t size = header_at(block).size;
  if (size < smallest_listed_hole) return;
  std::destroy_at(reinterpret_cast<Hole*>(block + sizeof(Header)));
  const unsigned index = class_of_hole(size);
  if (holes_[index].empty()) classes_with_holes_ &= ~(std::uint64_t{1} << index);
}

void RecordHeap::deallocate(void* record) noexcept {
  // Else sizes that have gone out of use would keep their places.
  if (cache_room_ == 0) empty_cache();
  merge(record);
}

void RecordHeap::shrink(void* record, std::size_t size) noexcept {
  constexpr std::size_t least_freed = 4 * grain;
  Header& header = header_of(record);
  const std::size_t kept = (size + sizeof(Header) + grain - 1) / grain * grain;
  if (header.size < kept + least_freed) return;
  std::byte* const rest = reinterpret_cast<std::byte*>(&header) + kept;
  chunk_of(rest - kept).write_header(rest, header.size - kept, pinned);
  header.size = static_cast<std::uint32_t>(kept);
  merge(rest + sizeof(Header));
}

void RecordHeap::merge(void* record) noexcept {
  const Header header = header_of(record);
  auto* start = reinterpret_cast<std::byte*>(&header_of(record));
  std::byte* end = start + header.size;
  Chunk& chunk = chunk_of(start);
  if (header.follows_hole) {
    start -= size_of_hole_before(start);
    unlist(start);
  }
  if (header_at(end).type == vacant) {
    unlist(end);
    end += header_at(end).size;
  }
  make_hole(chunk, start, end);
  used_ -= header.size;
  // The smallest record may have been all that held a page.
  const std::size_t page = std::size_t{1} << chunk.page_shift;
  chunk.freed += header.size + (static_cast<std::size_t>(end - start) >= page ? page : 0);
  if (chunk.freed > chunk.resident / 8 && !is_in<Sparse>(chunk)) sparse_.push_back(chunk);
}

void RecordHeap::empty_cache() noexcept {
  for (Cached*& first : cache_) {
    while (first) merge(std::exchange(first, first->next));
  }
  cache_room_ = most_cached;
}

/// Counts the pages of a block, and of the start of a hole that may follow it.
void RecordHeap::touch(Chunk& chunk, std::byte* start, std::size_t size) noexcept {
  const std::size_t offset = start - chunk.start();
  const std::size_t last = std::min(offset + size + sizeof(Header) + sizeof(Hole), chunk.size) - 1;
  for (std::size_t page = offset >> chunk.page_shift; page <= last >> chunk.page_shift; ++page) {
    if (chunk.is_resident[page]) continue;
    chunk.is_resident[page] = true;
    chunk.resident += std::size_t{1} << chunk.page_shift;
    resident_ += std::size_t{1} << chunk.page_shift;
  }
}

/// Of a hole, all but those where it starts and ends.
void RecordHeap::release_pages(Chunk& chunk, std::byte* start, std::byte* end) noexcept {
  const int shift = chunk.page_shift;
  const std::size_t first = ((start - chunk.start() + sizeof(Header) + sizeof(Hole) - 1) >> shift) + 1;
  const std::size_t past = (end - chunk.start()) >> shift;
  std::size_t released = 0;
  for (std::size_t page = first; page < past; ++page) {
    if (chunk.is_resident[page]) released += std::size_t{1} << shift;
    chunk.is_resident[page] = false;
  }
  if (released == 0) return;
  // It fails only if the program has locked all its memory, and so wants it to stay.
  ::madvise(chunk.start() + (first << shift), (past - first) << shift, MADV_DONTNEED);
  chunk.resident -= released;
  resident_ -= released;
}

void RecordHeap::compact(Chunk& chunk) noexcept {
  leave<Sparse>(chunk);
  chunk.freed = 0;
  std::byte* to = chunk.first_block();
  for (std::byte* block = to;;) {
    const Header header = header_at(block);
    if (header.type == vacant) {
      unlist(block);
    } else if (block == to) {
      to += header.size;
    } else if (header.type != pinned) {
      touch(chunk, to, header.size);
      mover_.move(header.type, block + sizeof(Header), to + sizeof(Header));
      chunk.write_header(to, header.size, header.type);
      to += header.size;
    } else if (header.size == 0 && to == chunk.first_block()) {
      return unmap(chunk);
    } else {
      make_hole(chunk, to, block);
      release_pages(chunk, to, block);
      to = block + header.size;
    }
    if (header.size == 0) return;
    block += header.size;
  }
}

void RecordHeap::make_room() noexcept {
  if (resident_ > with_gaps(peak_) + busy_slack) {
    empty_cache();
    while (resident_ > with_gaps(peak_) && !sparse_.empty()) compact(sparse_.front());
  }
  // Pinned records may hold more, and then trying again soon would gain nothing.
  limit_ = std::max(with_gaps(peak_), resident_) + busy_slack;
}

bool RecordHeap::has_spare() const noexcept {
  return resident_ > with_gaps(used_) + idle_slack && (!sparse_.empty() || cache_room_ != most_cached);
}

bool RecordHeap::trim() noexcept {
  if (resident_ > with_gaps(peak_) + idle_slack) {
    empty_cache();
    for (int count = 0; count < chunks_in_a_trim && !sparse_.empty(); ++count) compact(sparse_.front());
    if (!sparse_.empty()) return false;
    limit_ = 0;
  }
  peak_ = used_;
  return true;
}

void RecordHeap::compact() noexcept {
  empty_cache();
  for (auto next = chunks_.begin(); next != chunks_.end();) compact(*next++);
}

}  // namespace heddle::detail
