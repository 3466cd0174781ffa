// The calls that allocate memory, describe it and give it to a card.
#include "common/link.hpp"
#include "gpu/driver.hpp"

namespace softnic::gpu {
namespace {

using Kind = Allocation::Kind;
using Origin = Allocation::Origin;

template <class Pointer>
Result allocate(const char* call, Kind kind, Pointer* start, size_t size, bool flags_are_valid = true) {
  return with_context(call, [&](Driver& driver, Gpu& gpu) {
    if (!start || size == 0 || !flags_are_valid) return Result::invalid_value;
    const Allocation* allocation = driver.allocations.add(kind, gpu, size);
    return allocation ? answer(start, reinterpret_cast<Pointer>(allocation->start)) : Result::out_of_memory;
  });
}

Result release(const char* call, Address start, bool pinned) {
  return with_context(call, [&](Driver& driver, Gpu&) {
    if (start == 0) return Result::success;
    const Allocation* allocation = driver.allocations.find(start);
    if (!allocation || allocation->start != start || (allocation->kind == Kind::pinned) != pinned)
      return Result::invalid_value;
    if (allocation->origin == Origin::mapping) return Result::invalid_value;
    allocation->check_no_copy_pending(call);
    driver.allocations.remove(*allocation);
    return Result::success;
  });
}

template <class T>
Result answer_as(void* to, T value) {
  return answer(static_cast<T*>(to), value);
}

/// An address that the driver does not know is no error, and has empty attributes.
Result describe(Allocations& allocations, Address address, PointerAttribute attribute, void* to) {
  const Allocation* found = allocations.find(address);
  const Allocation allocation = found ? *found : Allocation{};
  const bool has_context = found && allocation.origin == Origin::context;
  // A pool's range is left empty, so that nothing comes to rely on an answer that no source gives.
  const Reservation range =
      has_context ? Reservation{allocation.start, allocation.size} : allocations.find_reservation(address);
  using enum PointerAttribute;
  switch (attribute) {
    case context: return answer_as<Gpu*>(to, has_context ? allocation.gpu : nullptr);
    case memory_type:
      if (!found && range.size == 0) return answer_as<unsigned>(to, 0);
      return answer_as<unsigned>(to, allocation.kind == Kind::pinned ? host_memory_type : device_memory_type);
    case device_pointer: return answer_as<Address>(to, found ? address : 0);
    case host_pointer: return answer_as<Address>(to, allocation.kind == Kind::device ? 0 : address);
    case sync_memops: return answer_as<unsigned>(to, allocation.sync_memops);
    case buffer_id: return answer_as<uint64_t>(to, allocation.buffer_id);
    case is_managed: return answer_as<unsigned>(to, allocation.kind == Kind::managed);
    case device_ordinal: return answer_as<int>(to, found ? allocation.gpu->index : no_device_ordinal);
    case range_start: return answer_as<Address>(to, range.start);
    case range_size: return answer_as<size_t>(to, range.size);
    case mapped: return answer_as<unsigned>(to, found != nullptr);
    case rdma_capable: return answer_as<unsigned>(to, found && allocation.can_reach_cards());
    case pool: return answer_as<void*>(to, allocation.origin == Origin::pool ? &allocation.gpu->pages : nullptr);
  }
  return Result::invalid_value;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Result cuMemAlloc_v2(Address* start, size_t size) { return allocate(__func__, Kind::device, start, size); }

Result cuMemAllocManaged(Address* start, size_t size, unsigned flags) {
  return allocate(__func__, Kind::managed, start, size, flags == 1 || flags == 2);
}

Result cuMemHostAlloc(void** start, size_t size, unsigned flags) {
  return allocate(__func__, Kind::pinned, start, size, flags < 8);
}

Result cuMemFree_v2(Address start) { return release(__func__, start, false); }

Result cuMemFreeHost(void* start) { return release(__func__, reinterpret_cast<Address>(start), true); }

Result cuMemGetAddressRange_v2(Address* start, size_t* size, Address address) {
  return with_context(__func__, [&](Driver& driver, Gpu&) {
    const Allocation* allocation = driver.allocations.find(address);
    if (!allocation || allocation->kind == Kind::managed) return Result::not_found;
    if (start) *start = allocation->start;
    if (size) *size = allocation->size;
    return Result::success;
  });
}

Result cuPointerGetAttributes(unsigned count, PointerAttribute* attributes, void** values, Address address) {
  return with_driver(__func__, [&](Driver& driver) {
    if (count == 0 || !attributes || !values) return Result::invalid_value;
    Result result = Result::success;
    for (unsigned index = 0; index < count && result == Result::success; ++index) {
      result = describe(driver.allocations, address, attributes[index], values[index]);
    }
    return result;
  });
}

Result cuPointerSetAttribute(const void* value, PointerAttribute attribute, Address address) {
  return with_context(__func__, [&](Driver& driver, Gpu&) {
    Allocation* allocation = driver.allocations.find(address);
    if (!value || attribute != PointerAttribute::sync_memops || !allocation) return Result::invalid_value;
    if (allocation->origin != Origin::context) return Result::not_supported;
    allocation->sync_memops = *static_cast<const unsigned*>(value) != 0;
    return Result::success;
  });
}

Result cuMemGetHandleForAddressRange(void* handle, Address start, size_t size, int type, unsigned long long flags) {
  return with_context(__func__, [&](Driver& driver, Gpu&) {
    if (!handle || type != dmabuf_handle_type || flags != 0) return Result::invalid_value;
    if (size == 0 || start % page_size() != 0 || size % page_size() != 0) return Result::invalid_value;
    Allocation* allocation = driver.allocations.find_by_page(start);
    if (!allocation || !allocation->can_reach_cards()) return Result::invalid_value;
    if (size > allocation->pages.length - (start - allocation->base())) return Result::invalid_value;
    if (!allocation->gpu->exports_dmabufs) return Result::not_supported;
    Descriptor dmabuf = allocation->export_dmabuf(start, size);
    return dmabuf ? answer_as<int>(handle, dmabuf.release()) : Result::out_of_memory;
  });
}

Result cuFlushGPUDirectRDMAWrites(int target, int scope) {
  return with_context(__func__, [&](Driver& driver, Gpu& gpu) {
    if (target != flush_current_context || (scope != flush_to_owner && scope != flush_to_all_devices))
      return Result::invalid_value;
    ++driver.counts.flushes;
    if (!driver.ignores_flushes) gpu.pages.flush();
    return Result::success;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace softnic::gpu
