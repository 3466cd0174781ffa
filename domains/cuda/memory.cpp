#include "memory.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "failure.hpp"

namespace heddle::cuda {
namespace {

/// An allocation of this size starts a page, and a byte more would cost it as much again.
constexpr std::size_t large_page = std::size_t{2} << 20;

/// What the driver knows of one address. It reads as zeros if it knows nothing.
struct Pointer {
  std::uint64_t buffer_id = 0;
  unsigned type = 0;
  unsigned managed = 0;
  unsigned mapped = 0;
  int ordinal = 0;
  Address range_start = 0;  ///< Of the allocation, or of the addresses that were reserved for mappings.
  std::size_t range_size = 0;
  Address context = 0;  ///< 0 for pools and mappings, which belong to none.
  Address pool = 0;

  bool is_device_memory() const noexcept { return type == memory_type_device && mapped != 0 && managed == 0; }
};

Pointer look_up(Address address) {
  using enum PointerAttribute;
  Pointer found;
  std::array attributes{buffer_id,   memory_type, is_managed, mapped, device_ordinal,
                        range_start, range_size,  context,    pool};
  std::array<void*, attributes.size()> values{&found.buffer_id,  &found.type,    &found.managed,
                                              &found.mapped,     &found.ordinal, &found.range_start,
                                              &found.range_size, &found.context, &found.pool};
  const auto ask = [&](unsigned count) {
    return driver().get_pointer_attributes(count, attributes.data(), values.data(), address);
  };
  Result result = ask(attributes.size());
  // A driver that is older than pools refuses the last.
  if (result != Result::success) result = ask(attributes.size() - 1);
  if (result != Result::success)
    fail(HEDDLE_CAUSE_OTHER, "cuPointerGetAttributes failed for {:#x}: {}", address, describe(driver(), result));
  return found;
}

/// Visits each allocation or mapping under these bytes: an allocator that maps memory itself, as PyTorch's expandable
/// segments do, puts several side by side. Returns how many of the bytes are ordinary memory of this GPU, whose context
/// must be current.
template <class Visit>
std::size_t visit_mappings(const Gpu& gpu, Address data, std::size_t length, Visit visit) {
  std::size_t covered = 0;
  while (covered < length) {
    const Address next = data + covered;
    const Pointer pointer = look_up(next);
    if (!pointer.is_device_memory() || pointer.ordinal != static_cast<int>(gpu.index)) break;
    Address start = 0;
    std::size_t size = 0;
    if (driver().get_address_range(&start, &size, next) != Result::success || start + size <= next) break;
    visit(next, pointer);
    covered = start + size - data;
  }
  return std::min(covered, length);
}

/// Where each allocation or mapping under these bytes is entered. Fails unless one copy can cover them all.
std::vector<Address> require_mappings(const Gpu& gpu, const Pointer& first, Address data, std::size_t length) {
  std::vector<Address> mappings;
  const std::size_t covered =
      visit_mappings(gpu, data, length, [&](Address mapping, const Pointer&) { mappings.push_back(mapping); });
  if (covered < length) {
    fail(HEDDLE_CAUSE_SETTING, "only the first {} of the {} bytes at {:#x} are memory of GPU {} ({})", covered, length,
         data, gpu.index, gpu.name);
  }
  if (mappings.size() > 1 && data + length > first.range_start + first.range_size)
    fail(HEDDLE_CAUSE_SETTING, "the {} bytes at {:#x} span several allocations. Register each", length, data);
  return mappings;
}

}  // namespace

Address allocate(const Gpu& gpu, std::size_t length) {
  if (length > std::numeric_limits<std::size_t>::max() / 2)
    fail(HEDDLE_CAUSE_LIMIT, "GPU {} ({}) cannot hold {} bytes", gpu.index, gpu.name, length);
  const CurrentContext current(gpu);
  // Only whole pages can be exported, and the driver packs small allocations together, so those get a page to spare.
  // To see first where one lands would take a cuMemFree, which may wait for all work on the GPU.
  const bool is_packed = page_ceiling(length) < large_page;
  const std::size_t padded = page_ceiling(length) + (is_packed ? page_ceiling(1) : 0);
  Address start = 0;
  if (const Result result = driver().allocate(&start, padded); result != Result::success)
    gpu.fail_call(result, fmt::format("cuMemAlloc of {} bytes", padded));
  const Address data = is_packed ? page_ceiling(start) : start;
  try {
    gpu.check(driver().start_fill(data, 0, length, gpu.stream()), "cuMemsetD8Async");
    gpu.check(driver().synchronize_stream(gpu.stream()), "cuStreamSynchronize");
  } catch (...) {
    driver().free(start);
    throw;
  }
  return data;
}

void release(const Gpu& gpu, Address data) {
  const CurrentContext current(gpu);
  Address start = 0;
  std::size_t length = 0;
  gpu.check(driver().get_address_range(&start, &length, data), "cuMemGetAddressRange");
  gpu.check(driver().free(start), "cuMemFree");
}

const Gpu& adopt(Address data, std::size_t length) {
  const Pointer first = look_up(data);
  if (!first.is_device_memory() && first.managed == 0) {
    fail(HEDDLE_CAUSE_SETTING,
         "{:#x} is not CUDA device memory: it is the host's, has been freed, or is not mapped. Register host "
         "memory as such",
         data);
  }
  if (length > std::numeric_limits<Address>::max() - data)
    fail(HEDDLE_CAUSE_SETTING, "{} bytes at {:#x} run past the end of the address space", length, data);
  const Gpu& gpu = Gpu::find(std::max(first.ordinal, 0));
  const CurrentContext current(gpu);
  if (first.managed != 0) {
    if (length != 0 && look_up(data + length - 1).buffer_id != first.buffer_id)
      fail(HEDDLE_CAUSE_SETTING, "{} bytes at {:#x} run past the end of their managed allocation", length, data);
    return gpu;
  }
  // Its extent and its dmabuf are to be asked of its own context, which the program may destroy at any time.
  if (first.context != 0 && first.context != address_of(current.get())) {
    fail(HEDDLE_CAUSE_SETTING,
         "{:#x} belongs to another context than the primary one of GPU {} ({}), which is the only one that Heddle "
         "uses. Allocate it with the CUDA runtime, or under cuDevicePrimaryCtxRetain instead of cuCtxCreate",
         data, gpu.index, gpu.name);
  }
  for (const Address mapping : require_mappings(gpu, first, data, length)) {
    // Without this, cudaMemcpy may return before a card can see its bytes. Pools and mappings may refuse it.
    const unsigned on = 1;
    driver().set_pointer_attribute(&on, PointerAttribute::sync_memops, mapping);
  }
  return gpu;
}

std::uint64_t identity(const Gpu& gpu, Address data, std::size_t length) {
  const CurrentContext current(gpu);
  std::uint64_t mixed = 1;
  bool is_pooled = false;
  const std::size_t covered = visit_mappings(gpu, data, length, [&](Address, const Pointer& pointer) {
    // The driver never uses an id twice. The factor is odd, so a change of any one id changes the result.
    mixed = mixed * 0x9e3779b97f4a7c15 + pointer.buffer_id;
    if (pointer.pool != 0) is_pooled = true;
  });
  return covered == length && !is_pooled ? mixed : 0;
}

void copy_now(const Gpu& gpu, Address to, Address from, std::size_t length) {
  if (length == 0) return;
  const CurrentContext current(gpu);
  gpu.check(driver().start_copy(to, from, length, gpu.stream()), "cuMemcpyAsync");
  gpu.check(driver().synchronize_stream(gpu.stream()), "cuStreamSynchronize");
}

bool must_be_staged(Address data) {
  const Pointer pointer = look_up(data);
  return pointer.managed != 0 || pointer.pool != 0;
}

}  // namespace heddle::cuda
