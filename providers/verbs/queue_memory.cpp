#include "queue_memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <exception>

namespace heddle::verbs {
namespace {

/// A cache line, since neighbouring records may be of different threads.
constexpr std::size_t record_spacing = 64;

}  // namespace

ibv_pd* QueueMemory::allocate_domain(ibv_pd& domain, ibv_td* thread) noexcept {
  ibv_parent_domain_init_attr parent{
      .pd = &domain,
      .td = thread,
      .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
      .pd_context = this};
  parent.alloc = [](ibv_pd*, void* self, std::size_t size, std::size_t alignment, std::uint64_t) {
    return static_cast<QueueMemory*>(self)->take(size, alignment);
  };
  parent.free = [](ibv_pd*, void* self, void* memory, std::uint64_t) {
    static_cast<QueueMemory*>(self)->give_back(memory);
  };
  return ibv_alloc_parent_domain(domain.context, &parent);
}

/// The driver expects zeros, and aligns to a page at most.
void* QueueMemory::take(std::size_t size, std::size_t alignment) noexcept try {
  const std::scoped_lock lock(mutex_);
  if (std::max(size, alignment) <= record_spacing) return take_record();
  UnforkedPages ring(std::max(size, alignment));
  void* const start = ring.data();
  rings_.emplace(start, std::move(ring));
  return start;
} catch (const std::exception&) {
  errno = ENOMEM;
  return nullptr;
}

std::byte* QueueMemory::take_record() {
  if (free_records_.empty()) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    free_records_.reserve(std::bit_ceil(record_pages_.size() + 1) * page / record_spacing);
    std::byte* const start = record_pages_.emplace_back(page).data();
    for (std::size_t offset = 0; offset < page; offset += record_spacing) free_records_.push_back(start + offset);
  }
  std::byte* const record = free_records_.back();
  free_records_.pop_back();
  std::fill_n(record, record_spacing, std::byte{});
  return record;
}

void QueueMemory::give_back(void* memory) noexcept {
  const std::scoped_lock lock(mutex_);
  if (rings_.erase(memory) == 0) free_records_.push_back(static_cast<std::byte*>(memory));
}

}  // namespace heddle::verbs
