#include "memory.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "failure.hpp"

namespace heddle::cuda {
namespace {

/// What the driver knows of one address. It reads as zeros if it knows nothing.
struct Pointer {
  std::uint64_t buffer_id = 0;
  unsigned type = 0;
  unsigned managed = 0;
  int ordinal = 0;
  Address range_start = 0;  ///< Of the allocation, or of the addresses that were reserved for mappings.
  std::size_t range_size = 0;

  bool is_on_a_gpu() const noexcept { return managed != 0 || type == memory_type_device; }
};

Pointer look_up(Address address) {
  using enum PointerAttribute;
  Pointer found;
  std::array attributes{buffer_id, memory_type, is_managed, device_ordinal, range_start, range_size};
  std::array<void*, attributes.size()> values{&found.buffer_id, &found.type,        &found.managed,
                                              &found.ordinal,   &found.range_start, &found.range_size};
  const Result result = driver().get_pointer_attributes(attributes.size(), attributes.data(), values.data(), address);
  if (result != Result::success)
    fail(HEDDLE_CAUSE_OTHER, "cuPointerGetAttributes failed for {:#x}: {}", address, describe(driver(), result));
  return found;
}

/// Visits each allocation or mapping under these bytes: an allocator that maps memory itself, as PyTorch's expandable
/// segments do, puts several side by side. Returns how many of the bytes are ordinary memory of this GPU.
template <class Visit>
std::size_t visit_mappings(const Gpu& gpu, Address data, std::size_t length, Visit visit) {
  const CurrentContext current(gpu);
  std::size_t covered = 0;
  while (covered < length) {
    const Address next = data + covered;
    const Pointer pointer = look_up(next);
    if (pointer.type != memory_type_device || pointer.managed != 0) break;
    if (pointer.ordinal != static_cast<int>(gpu.index)) break;
    Address start = 0;
    std::size_t size = 0;
    if (driver().get_address_range(&start, &size, next) != Result::success || start + size <= next) break;
    visit(next, pointer.buffer_id);
    covered = start + size - data;
  }
  return std::min(covered, length);
}

Address allocate_exactly(const Gpu& gpu, std::size_t length) {
  Address start = 0;
  if (const Result result = driver().allocate(&start, length); result != Result::success)
    gpu.fail_call(result, fmt::format("cuMemAlloc of {} bytes", length));
  return start;
}

/// Only whole pages can be exported, and the driver packs small allocations together.
Address allocate_pages(const Gpu& gpu, std::size_t length) {
  const Address start = allocate_exactly(gpu, page_ceiling(length));
  if (start == page_floor(start)) return start;
  driver().free(start);
  return allocate_exactly(gpu, page_ceiling(length) + page_ceiling(1));
}

}  // namespace

Address allocate(const Gpu& gpu, std::size_t length) {
  if (length > std::numeric_limits<std::size_t>::max() / 2)
    fail(HEDDLE_CAUSE_LIMIT, "GPU {} ({}) cannot hold {} bytes", gpu.index, gpu.name, length);
  const CurrentContext current(gpu);
  const Address start = allocate_pages(gpu, length);
  const Address data = page_ceiling(start);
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
  if (!first.is_on_a_gpu()) {
    fail(HEDDLE_CAUSE_SETTING,
         "{:#x} is not CUDA device memory: it is the host's, or has been freed. Register host memory as such", data);
  }
  if (length > std::numeric_limits<Address>::max() - data)
    fail(HEDDLE_CAUSE_SETTING, "{} bytes at {:#x} run past the end of the address space", length, data);
  const Gpu& gpu = Gpu::find(std::max(first.ordinal, 0));
  if (first.managed != 0) {
    if (length != 0 && look_up(data + length - 1).buffer_id != first.buffer_id)
      fail(HEDDLE_CAUSE_SETTING, "{} bytes at {:#x} run past the end of their managed allocation", length, data);
    return gpu;
  }
  const std::size_t covered = visit_mappings(gpu, data, length, [](Address mapping, std::uint64_t) {
    // Without this, cudaMemcpy may return before a card can see its bytes. Pools and mappings may refuse it.
    const unsigned on = 1;
    driver().set_pointer_attribute(&on, PointerAttribute::sync_memops, mapping);
  });
  if (covered < length) {
    fail(HEDDLE_CAUSE_SETTING, "only the first {} of the {} bytes at {:#x} are memory of GPU {} ({})", covered, length,
         data, gpu.index, gpu.name);
  }
  // The driver refuses a copy that spans two.
  if (data + length > first.range_start + first.range_size)
    fail(HEDDLE_CAUSE_SETTING, "the {} bytes at {:#x} span several allocations. Register each", length, data);
  return gpu;
}

std::uint64_t identity(const Gpu& gpu, Address data, std::size_t length) {
  // The driver never uses an id twice. The factor is odd, so a change of any one id changes the result.
  std::uint64_t mixed = 1;
  const std::size_t covered =
      visit_mappings(gpu, data, length, [&](Address, std::uint64_t id) { mixed = mixed * 0x9e3779b97f4a7c15 + id; });
  return covered == length ? mixed : 0;
}

void copy_now(const Gpu& gpu, Address to, Address from, std::size_t length) {
  if (length == 0) return;
  const CurrentContext current(gpu);
  gpu.check(driver().start_copy(to, from, length, gpu.stream()), "cuMemcpyAsync");
  gpu.check(driver().synchronize_stream(gpu.stream()), "cuStreamSynchronize");
}

bool is_managed(Address data) { return look_up(data).managed != 0; }

}  // namespace heddle::cuda
