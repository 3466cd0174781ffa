#include "driver.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include "failure.hpp"

namespace heddle::cuda {
namespace {

constexpr const char* library_name = "libcuda.so.1";

std::atomic<bool> is_started{false};
std::atomic<bool> is_inherited{false};

Driver find_calls(void* library) {
  const auto find = [&]<class Call>(Call& call, const char* name) {
    call = reinterpret_cast<Call>(::dlsym(library, name));
  };
  const auto require = [&](auto& call, const char* name) {
    find(call, name);
    if (!call) fail(HEDDLE_CAUSE_OTHER, "{} lacks {}. Install a newer NVIDIA driver", library_name, name);
  };
  Driver calls{};
  require(calls.init, "cuInit");
  require(calls.get_version, "cuDriverGetVersion");
  require(calls.get_error_name, "cuGetErrorName");
  require(calls.count_devices, "cuDeviceGetCount");
  require(calls.get_device, "cuDeviceGet");
  require(calls.get_device_name, "cuDeviceGetName");
  require(calls.get_pci_address, "cuDeviceGetPCIBusId");
  require(calls.get_device_attribute, "cuDeviceGetAttribute");
  require(calls.retain_primary_context, "cuDevicePrimaryCtxRetain");
  require(calls.get_primary_context_state, "cuDevicePrimaryCtxGetState");
  require(calls.get_current_context, "cuCtxGetCurrent");
  require(calls.get_current_device, "cuCtxGetDevice");
  require(calls.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  require(calls.push_context, "cuCtxPushCurrent_v2");
  require(calls.pop_context, "cuCtxPopCurrent_v2");
  require(calls.allocate, "cuMemAlloc_v2");
  require(calls.free, "cuMemFree_v2");
  require(calls.allocate_pinned, "cuMemHostAlloc");
  require(calls.free_pinned, "cuMemFreeHost");
  require(calls.get_address_range, "cuMemGetAddressRange_v2");
  require(calls.get_pointer_attributes, "cuPointerGetAttributes");
  require(calls.set_pointer_attribute, "cuPointerSetAttribute");
  require(calls.create_stream, "cuStreamCreate");
  require(calls.destroy_stream, "cuStreamDestroy_v2");
  require(calls.synchronize_stream, "cuStreamSynchronize");
  require(calls.start_fill, "cuMemsetD8Async");
  require(calls.start_copy, "cuMemcpyAsync");
  require(calls.create_event, "cuEventCreate");
  require(calls.destroy_event, "cuEventDestroy_v2");
  require(calls.record_event, "cuEventRecord");
  require(calls.query_event, "cuEventQuery");
  find(calls.get_context_id, "cuCtxGetId");
  find(calls.export_range, "cuMemGetHandleForAddressRange");
  find(calls.flush_writes, "cuFlushGPUDirectRDMAWrites");
  return calls;
}

Driver start_driver() {
  void* const library = ::dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    fail(HEDDLE_CAUSE_NO_DEVICE,
         "cannot load the CUDA driver: {}. Install NVIDIA's driver, or give the container a GPU", ::dlerror());
  }
  const Driver calls = find_calls(library);
  [[maybe_unused]] static const int once = ::pthread_atfork(nullptr, nullptr, [] { is_inherited = is_started.load(); });
  is_started = true;
  if (const Result result = calls.init(0); result != Result::success) {
    is_started = false;
    // Anything else, such as a library that does not match the kernel's module, is a fault for `heddle doctor` to show.
    fail(result == Result::no_device ? HEDDLE_CAUSE_NO_DEVICE : HEDDLE_CAUSE_OTHER,
         "cuInit failed: {}. Check nvidia-smi and CUDA_VISIBLE_DEVICES", describe(calls, result));
  }
  return calls;
}

}  // namespace

const Driver& driver() {
  if (is_inherited.load(std::memory_order_relaxed)) {
    fail(HEDDLE_CAUSE_NO_DEVICE,
         "CUDA does not work in a process that was forked after its parent had used it. Fork first, or exec");
  }
  static const Driver calls = start_driver();
  return calls;
}

std::string describe(const Driver& calls, Result result) {
  // A driver that is shutting down names no errors.
  if (result == Result::deinitialized) return "the driver has shut down, because the process is exiting";
  const char* name = nullptr;
  const bool is_named = calls.get_error_name(result, &name) == Result::success && name;
  const std::string text = is_named ? name : fmt::format("CUDA error {}", static_cast<int>(result));
  return result == Result::not_initialized ? text + ", as in a process forked after its parent had used CUDA" : text;
}

std::string driver_version() {
  int version = 0;
  driver().get_version(&version);
  return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace heddle::cuda
