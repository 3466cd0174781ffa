#include <dlfcn.h>

#include <cstring>

#include "common/link.hpp"
#include "gpu/driver.hpp"

namespace softnic::gpu {
namespace {

template <class Body>
auto with_lock(Body body) {
  if (is_forked()) abort_with("the GPU is used in a child that was forked after cuInit");
  const std::lock_guard lock{Driver::mutex};
  Driver& driver = Driver::get();
  return body(driver);
}

/// Null unless a kernel's own memory has all of these bytes.
Allocation* find_gpu_memory(Driver& driver, Address address, uint64_t length) {
  Allocation* found = driver.allocations.find(address);
  return found && found->kind != Allocation::Kind::pinned && found->holds(address, length) ? found : nullptr;
}

bool peek(void* to, const void* device, size_t length) {
  return with_lock([&](Driver& driver) {
    const auto address = reinterpret_cast<Address>(device);
    Allocation* allocation = find_gpu_memory(driver, address, length);
    if (!allocation) return false;
    if (allocation->kind == Allocation::Kind::managed) {
      std::memcpy(to, device, length);
    } else {
      allocation->read_flushed(address, {static_cast<std::byte*>(to), length});
    }
    return true;
  });
}

bool poke(void* device, const void* from, size_t length) {
  return with_lock([&](Driver& driver) {
    const auto address = reinterpret_cast<Address>(device);
    Allocation* allocation = find_gpu_memory(driver, address, length);
    if (!allocation) return false;
    Copy{.to = {allocation, address}, .from = {nullptr, reinterpret_cast<Address>(from)}, .length = length}.run();
    return true;
  });
}

Counts current_counts() {
  return with_lock([](Driver& driver) {
    Counts counts = driver.counts;
    counts.allocations = driver.allocations.count();
    for (const auto& [handle, stream] : driver.streams) counts.pending_copies += stream->submitted() - stream->ended();
    return counts;
  });
}

void hold_copies(bool held) {
  with_lock([&](Driver& driver) { driver.holds_copies = held; });
}

void ignore_flushes(bool ignored) {
  with_lock([&](Driver& driver) { driver.ignores_flushes = ignored; });
}

bool can_fail(const std::string& call) {
  // These need no cuInit, and so look at no state.
  if (call == "cuDriverGetVersion" || call == "cuGetErrorName" || call == "cuThreadExchangeStreamCaptureMode")
    return false;
  if (!call.starts_with("cu")) return false;
  void* self = dlopen(driver_name, RTLD_NOW | RTLD_NOLOAD);
  return self && (dlsym(self, call.c_str()) || dlsym(self, (call + "_v2").c_str()));
}

bool fail_next(const char* name, int count) {
  const std::string call{without_version(name)};
  if (!can_fail(call)) return false;
  with_lock([&](Driver& driver) { (call == "cuEventQuery" ? driver.copy_failures : driver.failures[call]) = count; });
  return true;
}

int pin(uint64_t address, uint64_t length) {
  if (is_forked()) return -1;
  return with_lock([&](Driver& driver) {
    Allocation* allocation = driver.allocations.find_by_page(address);
    if (!allocation || !allocation->can_reach_cards()) return -1;
    if (length > allocation->pages.length - (address - allocation->base())) return -1;
    const uint64_t slack = address % page_size();
    const uint64_t pages = (slack + length + page_size() - 1) / page_size();
    return allocation->export_dmabuf(address - slack, pages * page_size()).release();
  });
}

}  // namespace

extern "C" const Controls heddle_soft_gpu_controls{peek,           poke, current_counts, hold_copies, fail_next,
                                                   ignore_flushes, pin};

}  // namespace softnic::gpu
