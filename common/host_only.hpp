// Keeps the tests for device memory off the paths of a process that has none. For the core library alone.
#pragma once

#include <atomic>
#include <cstdint>

namespace heddle::detail {

/// 0 until the process first has device memory, and from then on all ones.
[[gnu::visibility("hidden")]] inline std::atomic<std::uintptr_t> device_gate{0};

/// Whether `handle` is not null, and no buffer can be device memory. It costs no more than the test for null, so a hot
/// path uses it in place of one that it has anyway.
[[gnu::always_inline]] inline bool is_host_only(const void* handle) noexcept {
#if defined(__x86_64__) && !defined(__clang_analyzer__)
  // Compilers load an atomic into a register before they compare it.
  asm goto("cmpq %[gate], %[handle]\n\tjbe %l[refuse]"
           :
           : [gate] "m"(device_gate), [handle] "r"(handle)
           : "cc"
           : refuse);
  if (!handle) __builtin_unreachable();
  return true;
refuse:
  return false;
#else
  return handle && device_gate.load(std::memory_order_relaxed) == 0;
#endif
}

[[gnu::always_inline]] inline bool may_have_device_memory() noexcept {
  return device_gate.load(std::memory_order_relaxed) != 0;
}

}  // namespace heddle::detail
