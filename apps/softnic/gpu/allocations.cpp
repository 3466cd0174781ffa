#include "gpu/allocations.hpp"

#include <bit>
#include <cinttypes>
#include <cstring>

#include "common/link.hpp"

namespace softnic::gpu {
namespace {

constexpr uint64_t largest_allocation = uint64_t{64} << 30;
constexpr std::byte junk{0xa5};
// A real driver packs small allocations into shared pages, so they seldom begin one.
constexpr uint64_t small_allocation = 1 << 20;
constexpr uint64_t small_allocation_offset = 512;

Address map_host_memory(uint64_t size) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return 0;
  return reinterpret_cast<Address>(std::memset(data, std::to_integer<int>(junk), size));
}

}  // namespace

Address Allocation::base() const { return start - start % page_size(); }

void Allocation::check_no_copy_pending(const char* call) const {
  if (pending_copies != 0) abort_with("%s frees %#" PRIx64 " while a copy of it is pending", call, start);
}

uint64_t Allocation::prepare(Address address, uint64_t overwritten) {
  if (fresh && overwritten != size) gpu->pages.fill(pages, junk);
  fresh = false;
  return pages.offset + (address - base());
}

void Allocation::read(Address address, MutableBytes to) { gpu->pages.read(prepare(address), to); }

void Allocation::read_flushed(Address address, MutableBytes to) {
  if (gpu->orders_writes) return read(address, to);
  gpu->pages.read_flushed(prepare(address), to);
}

void Allocation::write(Address address, Bytes from) { gpu->pages.write(prepare(address, from.size()), from); }

void Allocation::fill(Address address, uint64_t length, std::byte value) {
  gpu->pages.fill({prepare(address, length), length}, value);
}

Descriptor Allocation::export_dmabuf(Address address, uint64_t length) {
  return gpu->pages.export_dmabuf({prepare(address), length});
}

Allocation* Allocations::add(Allocation::Kind kind, Gpu& gpu, uint64_t size) {
  if (size > largest_allocation) return nullptr;
  Allocation allocation{.kind = kind, .gpu = &gpu, .size = size, .buffer_id = next_buffer_id_++};
  const bool on_device = kind == Allocation::Kind::device;
  const uint64_t offset = on_device && size < small_allocation ? small_allocation_offset : 0;
  if (on_device) allocation.pages = gpu.pages.take(offset + size);
  const Address base =
      on_device ? take_device_addresses(gpu, std::bit_ceil(allocation.pages.length)) : map_host_memory(size);
  if (base == 0) return nullptr;
  allocation.start = base + offset;
  if (kind != Allocation::Kind::pinned) ++count_;
  return &(by_base_[base] = allocation);
}

Address Allocations::take_device_addresses(const Gpu& gpu, uint64_t length) {
  if (std::vector<Address>& unused = free_by_length_[length]; !unused.empty()) {
    const Address base = unused.back();
    unused.pop_back();
    return base;
  }
  const auto base = reinterpret_cast<Address>(gpu.pages.reserve_addresses(length));
  if (base != 0) device_addresses_[base] = length;
  return base;
}

void Allocations::remove(const Allocation& allocation) {
  const Address base = allocation.base();
  if (allocation.kind == Allocation::Kind::device) {
    allocation.gpu->pages.give_back(allocation.pages);
    if (allocation.origin != Allocation::Origin::mapping) free_by_length_[device_addresses_[base]].push_back(base);
  } else {
    munmap(reinterpret_cast<void*>(base), allocation.size);
  }
  if (allocation.kind != Allocation::Kind::pinned) --count_;
  by_base_.erase(base);
}

void Allocations::remove_all_of_context(const Gpu& gpu) {
  for (auto next = by_base_.begin(); next != by_base_.end();) {
    const Allocation& allocation = (next++)->second;
    if (allocation.gpu == &gpu && allocation.origin == Allocation::Origin::context) remove(allocation);
  }
}

Address Allocations::reserve(const Gpu& gpu, uint64_t size) {
  const Address start = size > largest_allocation ? 0 : take_device_addresses(gpu, std::bit_ceil(size));
  if (start != 0) reservations_[start] = size;
  return start;
}

void Allocations::unreserve(Address start) {
  reservations_.erase(start);
  free_by_length_[device_addresses_[start]].push_back(start);
}

void Allocations::add_mapping(Gpu& gpu, Address start, uint64_t size) {
  by_base_[start] = {.origin = Allocation::Origin::mapping,
                     .gpu = &gpu,
                     .start = start,
                     .size = size,
                     .buffer_id = next_buffer_id_++,
                     .pages = gpu.pages.take(size),
                     .accessible = false};
  ++count_;
}

Reservation Allocations::find_reservation(Address address) const {
  for (const auto& [start, size] : reservations_) {
    if (lies_within(address, 1, start, size)) return {start, size};
  }
  return {};
}

bool Allocations::has_any_within(Address start, uint64_t size) const {
  const auto above = by_base_.lower_bound(start + size);
  return above != by_base_.begin() && std::prev(above)->second.start + std::prev(above)->second.size > start;
}

Allocation* Allocations::find(Address address) {
  Allocation* allocation = find_by_page(address);
  return allocation && allocation->holds(address, 1) ? allocation : nullptr;
}

Allocation* Allocations::find_by_page(Address address) {
  const auto above = by_base_.upper_bound(address);
  if (above == by_base_.begin()) return nullptr;
  Allocation& allocation = std::prev(above)->second;
  return address - address % page_size() < allocation.start + allocation.size ? &allocation : nullptr;
}

bool Allocations::touches_device_addresses(Address address, uint64_t length) const {
  const auto above = device_addresses_.lower_bound(address + length);
  return above != device_addresses_.begin() && std::prev(above)->first + std::prev(above)->second > address;
}

}  // namespace softnic::gpu
