// The calls on stream-ordered pools.
#include "gpu/driver.hpp"

namespace softnic::gpu {

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Result cuMemAllocAsync(Address* start, size_t size, void* handle) {
  return with_stream(__func__, handle, [&](Driver& driver, const auto& stream) {
    if (!start || size == 0) return Result::invalid_value;
    Allocation* allocation = driver.allocations.add(Allocation::Kind::device, stream->gpu(), size);
    if (!allocation) return Result::out_of_memory;
    allocation->origin = Allocation::Origin::pool;
    return answer(start, allocation->start);
  });
}

Result cuMemFreeAsync(Address start, void* handle) {
  return with_stream(__func__, handle, [&](Driver& driver, const auto& stream) {
    const Allocation* allocation = driver.allocations.find(start);
    if (!allocation || allocation->start != start || allocation->origin != Allocation::Origin::pool)
      return Result::invalid_value;
    stream->run_all();
    allocation->check_no_copy_pending("cuMemFreeAsync");
    driver.allocations.remove(*allocation);
    return Result::success;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace softnic::gpu
