#include "dmabuf.hpp"

#include <fcntl.h>

#include "failure.hpp"
#include "memory.hpp"

namespace heddle::cuda {
namespace {

void require_flush_call(const Gpu& gpu) {
  if (driver().flush_writes && (gpu.attribute(DeviceAttribute::flush_options) & flush_option_host) != 0) return;
  fail(HEDDLE_CAUSE_OTHER,
       "GPU {} ({}) may miss a card's writes until they are flushed, and its driver, for {}, cannot flush them",
       gpu.index, gpu.name, driver_version());
}

}  // namespace

int export_dmabuf(const Gpu& gpu, Address data, std::size_t length) {
  if (gpu.needs_flush()) require_flush_call(gpu);
  if (!driver().export_range || gpu.attribute(DeviceAttribute::dmabuf_supported) == 0) {
    fail(HEDDLE_CAUSE_OTHER,
         "GPU {} ({}) exports no dmabuf with this driver, for {}. That takes CUDA 11.7, NVIDIA's open kernel modules, "
         "Linux 5.12 and a GPU that has GPUDirect RDMA",
         gpu.index, gpu.name, driver_version());
  }
  const CurrentContext current(gpu);
  if (must_be_staged(data))
    fail(HEDDLE_CAUSE_OTHER, "{:#x} is managed memory or from a stream-ordered pool, which no card is given", data);

  const Address start = page_floor(data);
  int descriptor = -1;
  const Result result =
      driver().export_range(&descriptor, start, page_ceiling(data + length) - start, handle_type_dmabuf, 0);
  if (result != Result::success) {
    fail(result == Result::out_of_memory ? HEDDLE_CAUSE_LIMIT : HEDDLE_CAUSE_OTHER,
         "cuMemGetHandleForAddressRange failed for {} bytes at {:#x} on GPU {} ({}): {}. Use whole pages from "
         "cudaMalloc, or from cuMemCreate with gpuDirectRDMACapable",
         length, data, gpu.index, gpu.name, describe(driver(), result));
  }
  // The driver takes no flag for this.
  ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return descriptor;
}

void flush_writes(const Gpu& gpu) {
  if (!gpu.needs_flush()) return;
  require_flush_call(gpu);
  const CurrentContext current(gpu);
  gpu.check(driver().flush_writes(flush_current_context, visible_to_owner), "cuFlushGPUDirectRDMAWrites");
}

}  // namespace heddle::cuda
