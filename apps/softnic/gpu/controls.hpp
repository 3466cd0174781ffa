// What the software GPU's driver exports besides CUDA's calls: for tests, and for the software NIC's peer memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace softnic::gpu {

constexpr const char* driver_name = "libcuda.so.1";
/// The GPUs' PCI addresses, each ended by a comma. The driver exports no dmabuf for one that has `no_dmabuf_mark`
/// before that.
constexpr const char* gpus_variable = "SOFTNIC_GPUS";
constexpr char no_dmabuf_mark = '!';
/// If this is set, kernels see a card's writes without a flush, and the driver says so.
constexpr const char* ordered_writes_variable = "SOFTNIC_GPU_ORDERS_WRITES";

/// All are this process's.
struct Counts {
  std::uint64_t copies = 0;  ///< Those that cuMemcpyAsync has accepted.
  std::uint64_t copied_bytes = 0;
  std::uint64_t flushes = 0;         ///< Ignored ones too.
  std::uint64_t pending_copies = 0;  ///< Copies and memsets that have not yet run.
  std::uint64_t allocations = 0;     ///< Of device or managed memory, and not yet freed.
};

struct Controls {
  /// Both are false unless the bytes lie in one allocation of device or managed memory.
  bool (*peek)(void* to, const void* device, std::size_t length);
  bool (*poke)(void* device, const void* from, std::size_t length);
  Counts (*counts)();
  void (*hold_copies)(bool);
  /// False if the driver has no such call.
  bool (*fail_next)(const char* call, int count);
  void (*ignore_flushes)(bool);
  /// A new dmabuf of the pages that hold these bytes, or -1 unless they lie in one allocation of device memory.
  int (*pin)(std::uint64_t address, std::uint64_t length);
};

/// The name of an exported `Controls`.
constexpr const char* controls_symbol = "heddle_soft_gpu_controls";

}  // namespace softnic::gpu
