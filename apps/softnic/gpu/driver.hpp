// The driver's state in one process, and the checks with which its calls begin.
#pragma once

#include <list>
#include <mutex>
#include <set>
#include <string_view>

#include "gpu/capture.hpp"
#include "gpu/controls.hpp"
#include "gpu/stream.hpp"

namespace softnic::gpu {

/// What cuMemCreate gives. Its pages are taken when it is mapped.
struct CreatedMemory {
  Gpu* gpu = nullptr;
  uint64_t size = 0;
  bool was_mapped = false;
};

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
  /// Aborts if this stream or event went with its context. A real driver may crash.
  void check_not_destroyed(std::string_view call, const void* handle) const;

  bool initialized = false;
  std::deque<Gpu> gpus;
  std::list<Gpu> created_contexts;
  uint64_t last_context_id = 0;
  Allocations allocations;
  std::map<uint64_t, CreatedMemory> created_memory;  ///< By their handles.
  /// By their handles, which are never given twice. A context's default stream has the context's address.
  std::map<const void*, std::shared_ptr<Stream>> streams;
  std::map<const void*, Event> events;
  std::set<const void*> destroyed_with_context;
  Captures captures;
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
  if (driver.captures.refuses(without_version(call))) return Result::capture_unsupported;
  return body(driver);
}

/// Runs `body(driver, gpu)` for a call that needs a current context too.
template <class Body>
Result with_context(std::string_view call, Body body) {
  return with_driver(call, [&](Driver& driver) {
    if (thread_contexts().empty()) return Result::invalid_context;
    Gpu& gpu = *thread_contexts().back();
    return gpu.context_id == 0 ? Result::context_destroyed : body(driver, gpu);
  });
}

/// Runs `body(driver, gpu)` for a call that names a GPU.
template <class Body>
Result with_gpu(std::string_view call, int index, Body body) {
  return with_driver(call, [&](Driver& driver) {
    Gpu* gpu = driver.find_gpu(index);
    return gpu ? body(driver, *gpu) : Result::invalid_device;
  });
}

/// Runs `body(driver, stream)`. The stream must be of the current context.
template <class Body>
Result with_stream(std::string_view call, const void* handle, Body body) {
  return with_context(call, [&](Driver& driver, Gpu& gpu) {
    driver.check_not_destroyed(call, handle);
    const bool is_default = reinterpret_cast<uintptr_t>(handle) <= last_default_stream;
    const auto found = driver.streams.find(is_default ? &gpu : handle);
    if (found == driver.streams.end()) return Result::invalid_handle;
    return &found->second->gpu() == &gpu ? body(driver, found->second) : Result::invalid_context;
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
