// The software GPU's driver, called by name as a program would call the real one. Whatever should not fail throws.
#pragma once

#include <vector>

#include "../support/soft_gpu.hpp"
#include "common/descriptor.hpp"
#include "common/link.hpp"
#include "rig.hpp"

namespace rig {

namespace soft_gpu = heddle::test::soft_gpu;

/// The arguments must have the sizes that the call takes.
template <class... Arguments>
int cuda(const char* call, Arguments... arguments) {
  require(soft_gpu::is_present(), "finding the software GPU");
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* function = dlsym(driver, call);
  require(function != nullptr, call);
  // Not for the sanitizer to compare with the driver's own names for these types.
  return [&]() __attribute__((no_sanitize("undefined"))) {
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }();
}

template <class... Arguments>
void must(const char* call, Arguments... arguments) {
  require(cuda(call, arguments...) == 0, call);
}

/// Makes a GPU's context the current one.
struct OnGpu {
  explicit OnGpu(int index = 0) {
    void* context = nullptr;
    must("cuInit", 0U);
    must("cuDevicePrimaryCtxRetain", &context, index);
    must("cuCtxPushCurrent_v2", context);
  }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;
  ~OnGpu() { cuda("cuCtxPopCurrent_v2", nullptr); }
};

struct GpuBuffer {
  static constexpr size_t size = 1 << 20;

  GpuBuffer() { must("cuMemAlloc_v2", &address, size); }
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;
  ~GpuBuffer() { cuda("cuMemFree_v2", address); }

  std::byte* data() const { return reinterpret_cast<std::byte*>(address); }

  uint64_t peek(size_t offset = 0) const {
    uint64_t word = 0;
    soft_gpu::peek(std::as_writable_bytes(std::span{&word, 1}), {data() + offset, sizeof word});
    return word;
  }
  void poke(uint64_t word, size_t offset = 0) const {
    soft_gpu::poke({data() + offset, sizeof word}, std::as_bytes(std::span{&word, 1}));
  }

  /// Empty if that is refused.
  heddle::Descriptor dmabuf(size_t offset = 0, size_t length = size) const {
    int descriptor = -1;
    cuda("cuMemGetHandleForAddressRange", &descriptor, address + offset, length, 1, 0ULL);
    return heddle::Descriptor{descriptor};
  }

  uint64_t address = 0;
};

inline void flush_gpu() { must("cuFlushGPUDirectRDMAWrites", 0, 100); }

}  // namespace rig
