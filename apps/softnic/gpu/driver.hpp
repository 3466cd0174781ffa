// The driver's state in one process, and the checks with which its calls begin.
#pragma once

#include <mutex>
#include <string_view>

#include "gpu/controls.hpp"
#include "gpu/stream.hpp"

namespace softnic::gpu {

struct Driver {
  /// Held throughout each call, `get` too: ThreadSanitizer sees no other order in this library.
  static inline constinit std::mutex mutex;
  /// Never destroyed, because a program may call it from its own destructors.
  static Driver& get();

  Result initialize();
  /// Null if there is none of that index.
  Gpu* find_gpu(int index) { return index >= 0 && static_cast<size_t>(index) < gpus.size() ? &gpus[index] : nullptr; }
  /// Counts off a failure that a test has planned.
  bool should_fail(std::string_view call);

  bool initialized = false;
  std::deque<Gpu> gpus;
  Allocations allocations;
  /// By their handles, which are never given twice. A GPU's default stream has the GPU's address.
  std::map<const void*, std::shared_ptr<Stream>> streams;
  std::map<const void*, Event> events;
  uintptr_t last_handle = last_default_stream;

  Counts counts;  ///< But for `pending_copies` and `allocations`.
  std::map<std::string, int, std::less<>> failures;
  int copy_failures = 0;
  bool holds_copies = false;
  bool ignores_flushes = false;
};

/// Was this process forked from one that had initialized the driver? Then its mutex may be held for ever.
bool is_forked();

/// The calling thread's stack of contexts.
std::vector<Gpu*>& thread_contexts();

inline std::string_view without_version(std::string_view call) {
  return call.ends_with("_v2") ? call.substr(0, call.size() - 3) : call;
}

/// Runs `body(driver)` for a call that needs cuInit.
template <class Body>
Result with_driver(std::string_view call, Body body) {
  if (is_forked()) return Result::not_initialized;
  const std::lock_guard lock{Driver::mutex};
  Driver& driver = Driver::get();
  if (!driver.initialized) return Result::not_initialized;
  if (driver.should_fail(call)) return call.find("Alloc") == call.npos ? Result::unknown : Result::out_of_memory;
  return body(driver);
}

/// Runs `body(driver, gpu)` for a call that needs a current context too.
template <class Body>
Result with_context(std::string_view call, Body body) {
  return with_driver(call, [&](Driver& driver) {
    return thread_contexts().empty() ? Result::invalid_context : body(driver, *thread_contexts().back());
  });
}

/// Stores a call's answer.
template <class T, class Value>
Result answer(T* to, Value value) {
  if (!to) return Result::invalid_value;
  *to = value;
  return Result::success;
}

}  // namespace softnic::gpu
