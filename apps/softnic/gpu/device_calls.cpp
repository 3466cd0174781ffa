// The calls on the driver itself and its GPUs.
#include <cctype>
#include <cstdio>
#include <cstdlib>

#include "gpu/driver.hpp"

namespace softnic::gpu {
namespace {

const char* name_of(Result result) {
  switch (result) {
    case Result::success: return "CUDA_SUCCESS";
    case Result::invalid_value: return "CUDA_ERROR_INVALID_VALUE";
    case Result::out_of_memory: return "CUDA_ERROR_OUT_OF_MEMORY";
    case Result::not_initialized: return "CUDA_ERROR_NOT_INITIALIZED";
    case Result::no_device: return "CUDA_ERROR_NO_DEVICE";
    case Result::invalid_device: return "CUDA_ERROR_INVALID_DEVICE";
    case Result::invalid_context: return "CUDA_ERROR_INVALID_CONTEXT";
    case Result::invalid_handle: return "CUDA_ERROR_INVALID_HANDLE";
    case Result::illegal_state: return "CUDA_ERROR_ILLEGAL_STATE";
    case Result::not_found: return "CUDA_ERROR_NOT_FOUND";
    case Result::not_ready: return "CUDA_ERROR_NOT_READY";
    case Result::illegal_address: return "CUDA_ERROR_ILLEGAL_ADDRESS";
    case Result::context_destroyed: return "CUDA_ERROR_CONTEXT_IS_DESTROYED";
    case Result::not_supported: return "CUDA_ERROR_NOT_SUPPORTED";
    case Result::capture_unsupported: return "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED";
    case Result::capture_invalidated: return "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED";
    case Result::unknown: return "CUDA_ERROR_UNKNOWN";
  }
  return nullptr;
}

std::optional<int> attribute_of(const Gpu& gpu, DeviceAttribute attribute) {
  const auto address_part = [&](size_t at) { return static_cast<int>(std::strtol(&gpu.pci_address[at], nullptr, 16)); };
  using enum DeviceAttribute;
  switch (attribute) {
    case pci_domain: return address_part(0);
    case pci_bus: return address_part(5);
    case pci_device: return address_part(8);
    case capability_major: return 8;
    case capability_minor: return 0;
    case rdma_write_ordering: return gpu.orders_writes ? flush_to_owner : 0;
    case unified_addressing:
    case managed_memory:
    case concurrent_managed_access:
    case rdma:
    case rdma_flush_options: return 1;  // The host can flush.
    case dmabuf: return gpu.exports_dmabufs;
  }
  return std::nullopt;
}

Result answer_text(char* to, int room, const std::string& text) {
  if (!to || room <= 0) return Result::invalid_value;
  std::snprintf(to, room, "%s", text.c_str());
  return Result::success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Result cuInit(unsigned flags) {
  if (is_forked()) return Result::not_initialized;
  if (flags != 0) return Result::invalid_value;
  const std::lock_guard lock{Driver::mutex};
  Driver& driver = Driver::get();
  return driver.should_fail(__func__) ? Result::no_device : driver.initialize();
}

Result cuDriverGetVersion(int* version) { return answer(version, driver_version); }

Result cuGetErrorName(Result result, const char** name) {
  return answer(name, name_of(result)) == Result::success && *name ? Result::success : Result::invalid_value;
}

Result cuDeviceGetCount(int* count) {
  return with_driver(__func__, [&](Driver& driver) { return answer(count, static_cast<int>(driver.gpus.size())); });
}

Result cuDeviceGet(int* device, int index) {
  return with_gpu(__func__, index, [&](Driver&, Gpu& gpu) { return answer(device, gpu.index); });
}

Result cuDeviceGetName(char* name, int room, int device) {
  return with_gpu(__func__, device, [&](Driver&, Gpu&) { return answer_text(name, room, "Heddle software GPU"); });
}

// In capitals, as the real driver has it and sysfs does not.
Result cuDeviceGetPCIBusId(char* address, int room, int device) {
  return with_gpu(__func__, device, [&](Driver&, Gpu& gpu) {
    std::string text = gpu.pci_address;
    for (char& letter : text) letter = static_cast<char>(std::toupper(letter));
    return answer_text(address, room, text);
  });
}

Result cuDeviceGetAttribute(int* value, DeviceAttribute attribute, int device) {
  return with_gpu(__func__, device, [&](Driver&, Gpu& gpu) {
    const auto known = attribute_of(gpu, attribute);
    return known ? answer(value, *known) : Result::invalid_value;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace softnic::gpu
