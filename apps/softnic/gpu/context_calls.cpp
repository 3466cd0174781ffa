// The calls that make contexts, make them current and destroy them.
#include <algorithm>

#include "gpu/driver.hpp"

namespace softnic::gpu {
namespace {

bool is_context(const Driver& driver, const Gpu* handle) {
  const auto is_it = [&](const Gpu& gpu) { return &gpu == handle; };
  return std::ranges::any_of(driver.gpus, is_it) || std::ranges::any_of(driver.created_contexts, is_it);
}

Result activate(Driver& driver, Gpu& context) {
  if (context.context_id != 0) return Result::success;
  if (driver.captures.refuses_unsafe_call()) return Result::capture_unsupported;
  if (!context.pages.is_open() && !context.pages.open()) return Result::out_of_memory;
  driver.streams[&context] = std::make_shared<Stream>(context);
  context.context_id = ++driver.last_context_id;
  return Result::success;
}

/// Its handle stays, and stays current wherever it was.
Result destroy(Driver& driver, Gpu& context) {
  std::erase_if(driver.streams, [&](const auto& entry) {
    if (&entry.second->gpu() != &context) return false;
    entry.second->run_all();
    driver.destroyed_with_context.insert(entry.first);
    return true;
  });
  std::erase_if(driver.events, [&](const auto& entry) {
    if (entry.second.gpu != &context) return false;
    driver.destroyed_with_context.insert(entry.first);
    return true;
  });
  driver.allocations.remove_all_of_context(context);
  context.context_id = 0;
  return Result::success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Result cuDevicePrimaryCtxRetain(Gpu** context, int device) {
  return with_gpu(__func__, device, [&](Driver& driver, Gpu& gpu) {
    const Result result = activate(driver, gpu);
    return result == Result::success ? answer(context, &gpu) : result;
  });
}

Result cuDevicePrimaryCtxReset_v2(int device) { return with_gpu(__func__, device, destroy); }

Result cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  return with_gpu(__func__, device, [&](Driver&, Gpu& gpu) {
    return answer(flags, 0U) == Result::success ? answer(active, gpu.context_id != 0) : Result::invalid_value;
  });
}

Result cuCtxCreate_v2(Gpu** context, unsigned flags, int device) {
  return with_gpu(__func__, device, [&](Driver& driver, Gpu& gpu) {
    if (!context || flags != 0) return Result::invalid_value;
    Gpu& created = driver.created_contexts.emplace_back(
        Gpu{.index = gpu.index, .exports_dmabufs = gpu.exports_dmabufs, .orders_writes = gpu.orders_writes});
    if (const Result result = activate(driver, created); result != Result::success) return result;
    thread_contexts().push_back(&created);
    return answer(context, &created);
  });
}

Result cuCtxDestroy_v2(Gpu* context) {
  return with_driver(__func__, [&](Driver& driver) {
    if (!is_context(driver, context) || context == driver.find_gpu(context->index)) return Result::invalid_context;
    if (!thread_contexts().empty() && thread_contexts().back() == context) thread_contexts().pop_back();
    return destroy(driver, *context);
  });
}

Result cuCtxGetId(Gpu* context, unsigned long long* id) {
  return with_driver(__func__, [&](Driver& driver) {
    if (!context && !thread_contexts().empty()) context = thread_contexts().back();
    if (!is_context(driver, context)) return Result::invalid_context;
    return context->context_id == 0 ? Result::context_destroyed : answer(id, context->context_id);
  });
}

Result cuCtxGetCurrent(Gpu** context) {
  return with_driver(__func__, [&](Driver&) {
    return answer(context, thread_contexts().empty() ? nullptr : thread_contexts().back());
  });
}

Result cuCtxGetDevice(int* device) {
  return with_context(__func__, [&](Driver&, Gpu& gpu) { return answer(device, gpu.index); });
}

Result cuCtxPushCurrent_v2(Gpu* context) {
  return with_driver(__func__, [&](Driver& driver) {
    if (!context) return Result::invalid_value;
    if (!is_context(driver, context)) return Result::invalid_context;
    thread_contexts().push_back(context);
    return Result::success;
  });
}

Result cuCtxPopCurrent_v2(Gpu** context) {
  return with_driver(__func__, [&](Driver&) {
    if (thread_contexts().empty()) return Result::invalid_context;
    if (context) *context = thread_contexts().back();
    thread_contexts().pop_back();
    return Result::success;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace softnic::gpu
