// The software GPU of `heddle-softnic --gpu`, which docs/softnic.md describes. No call here initializes the driver, so
// a process may fork afterwards. All but is_present throw if there is no such GPU.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdlib>
#include <span>
#include <stdexcept>
#include <string>

#include "../../apps/softnic/gpu/controls.hpp"

namespace heddle::test::soft_gpu {

using softnic::gpu::Counts;

inline const softnic::gpu::Controls* find_controls() {
  using namespace softnic::gpu;
  // The variable is asked first, so that a real driver is never loaded.
  static void* const driver = std::getenv(gpus_variable) ? dlopen(driver_name, RTLD_NOW) : nullptr;
  static const void* const found = driver ? dlsym(driver, controls_symbol) : nullptr;
  return static_cast<const Controls*>(found);
}

inline bool is_present() { return find_controls() != nullptr; }

inline const softnic::gpu::Controls& controls() {
  const auto* found = find_controls();
  if (!found) throw std::runtime_error("there is no software GPU; run this under heddle-softnic --gpu");
  return *found;
}

/// What a running kernel would see now: nothing is flushed, and no pending copy runs.
inline void peek(std::span<std::byte> to, std::span<const std::byte> device) {
  if (to.size() < device.size()) throw std::length_error("soft_gpu::peek has too little room");
  if (!device.empty() && !controls().peek(to.data(), device.data(), device.size()))
    throw std::out_of_range("soft_gpu::peek was given bytes that are not in one device allocation");
}

/// Writes as a kernel would, at once.
inline void poke(std::span<std::byte> device, std::span<const std::byte> from) {
  if (device.size() < from.size()) throw std::length_error("soft_gpu::poke has too little room");
  if (!from.empty() && !controls().poke(device.data(), from.data(), from.size()))
    throw std::out_of_range("soft_gpu::poke was given bytes that are not in one device allocation");
}

inline Counts counts() { return controls().counts(); }

/// While they are held, no copy runs at a query. A synchronize still runs them.
inline void hold_copies(bool held) { controls().hold_copies(held); }

/// The next `count` of these calls fail, and do nothing; 0 cancels that. The name may lack its "_v2". For
/// "cuEventQuery", the next `count` copies that a query runs move no bytes, and that query fails.
inline void fail_next(const char* driver_call, int count = 1) {
  if (!controls().fail_next(driver_call, count))
    throw std::invalid_argument(std::string{"the software GPU cannot fail "} + driver_call);
}

/// While they are ignored, a flush succeeds and shows nothing.
inline void ignore_flushes(bool ignored) { controls().ignore_flushes(ignored); }

}  // namespace heddle::test::soft_gpu
