// The calls with which a program reserves addresses and maps memory there itself.
#include "gpu/driver.hpp"

namespace softnic::gpu {
namespace {

constexpr uint64_t granule = 2 << 20;

struct Location {
  int type;
  int device;
};

/// As far as it is read.
struct Properties {
  int type;
  int handle_types;
  Location location;
};

struct Access {
  Location location;
  int flags;
};

constexpr int pinned_type = 1;
constexpr int device_location = 1;
constexpr int read_and_write = 3;

bool is_whole_granules(uint64_t size) { return size != 0 && size % granule == 0; }

/// Empty unless these bytes are exactly some mappings, with no hole.
std::vector<Allocation*> find_mappings(Allocations& allocations, Address start, uint64_t size) {
  std::vector<Allocation*> mappings;
  for (uint64_t done = 0; done < size; done += mappings.back()->size) {
    Allocation* next = allocations.find(start + done);
    if (!next || next->origin != Allocation::Origin::mapping) return {};
    if (next->start != start + done || next->size > size - done) return {};
    mappings.push_back(next);
  }
  return mappings;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Result cuMemAddressReserve(Address* start, size_t size, size_t alignment, Address /*hint*/, unsigned long long flags) {
  return with_context(__func__, [&](Driver& driver, Gpu& gpu) {
    if (!start || !is_whole_granules(size) || flags != 0) return Result::invalid_value;
    if (alignment != 0) return Result::not_supported;
    *start = driver.allocations.reserve(gpu, size);
    return *start != 0 ? Result::success : Result::out_of_memory;
  });
}

Result cuMemAddressFree(Address start, size_t size) {
  return with_driver(__func__, [&](Driver& driver) {
    const Reservation reservation = driver.allocations.find_reservation(start);
    if (size == 0 || reservation.start != start || reservation.size != size) return Result::invalid_value;
    if (driver.allocations.has_any_within(start, size)) return Result::invalid_value;
    driver.allocations.unreserve(start);
    return Result::success;
  });
}

Result cuMemCreate(uint64_t* handle, size_t size, const Properties* properties, unsigned long long flags) {
  return with_context(__func__, [&](Driver& driver, Gpu& gpu) {
    if (!handle || !is_whole_granules(size) || !properties || flags != 0) return Result::invalid_value;
    if (properties->type != pinned_type || properties->location.type != device_location) return Result::invalid_value;
    if (properties->location.device != gpu.index) return Result::invalid_device;
    *handle = ++driver.last_handle;
    driver.created_memory[*handle] = {.gpu = &gpu, .size = size};
    return Result::success;
  });
}

Result cuMemRelease(uint64_t handle) {
  return with_driver(__func__, [&](Driver& driver) {
    return driver.created_memory.erase(handle) != 0 ? Result::success : Result::invalid_value;
  });
}

Result cuMemMap(Address start, size_t size, size_t offset, uint64_t handle, unsigned long long flags) {
  return with_driver(__func__, [&](Driver& driver) {
    const auto found = driver.created_memory.find(handle);
    const Reservation reservation = driver.allocations.find_reservation(start);
    if (found == driver.created_memory.end() || !reservation.holds(start, size) || flags != 0)
      return Result::invalid_value;
    if ((start - reservation.start) % granule != 0 || driver.allocations.has_any_within(start, size))
      return Result::invalid_value;
    CreatedMemory& memory = found->second;
    if (offset != 0 || size != memory.size || memory.was_mapped) return Result::not_supported;
    memory.was_mapped = true;
    driver.allocations.add_mapping(*memory.gpu, start, size);
    return Result::success;
  });
}

Result cuMemSetAccess(Address start, size_t size, const Access* access, size_t count) {
  return with_driver(__func__, [&](Driver& driver) {
    const auto mappings = find_mappings(driver.allocations, start, size);
    if (mappings.empty() || !access || access->location.type != device_location) return Result::invalid_value;
    if (count != 1 || access->location.device != mappings.front()->gpu->index || access->flags != read_and_write)
      return Result::not_supported;
    for (Allocation* mapping : mappings) mapping->accessible = true;
    return Result::success;
  });
}

Result cuMemUnmap(Address start, size_t size) {
  return with_driver(__func__, [&](Driver& driver) {
    const auto mappings = find_mappings(driver.allocations, start, size);
    for (const Allocation* mapping : mappings) {
      mapping->check_no_copy_pending("cuMemUnmap");
      driver.allocations.remove(*mapping);
    }
    return mappings.empty() ? Result::invalid_value : Result::success;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace softnic::gpu
