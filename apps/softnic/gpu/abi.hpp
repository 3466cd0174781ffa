// The numbers of CUDA's driver API that the software GPU knows.
#pragma once

#include <cstdint>

namespace softnic::gpu {

using Address = uint64_t;

enum class Result : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  no_device = 100,
  invalid_device = 101,
  invalid_context = 201,
  invalid_handle = 400,
  illegal_state = 401,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  context_destroyed = 709,
  not_supported = 801,
  capture_unsupported = 900,
  capture_invalidated = 901,
  unknown = 999,
};

enum class DeviceAttribute : int {
  pci_bus = 33,
  pci_device = 34,
  unified_addressing = 41,
  pci_domain = 50,
  capability_major = 75,
  capability_minor = 76,
  managed_memory = 83,
  concurrent_managed_access = 89,
  rdma = 116,
  rdma_flush_options = 117,
  rdma_write_ordering = 118,
  dmabuf = 124,
};

enum class PointerAttribute : int {
  context = 1,
  memory_type = 2,
  device_pointer = 3,
  host_pointer = 4,
  sync_memops = 6,
  buffer_id = 7,
  is_managed = 8,
  device_ordinal = 9,
  range_start = 11,
  range_size = 12,
  mapped = 13,
  rdma_capable = 15,
  pool = 17,
};

enum class CaptureMode : int { global = 0, this_thread = 1, relaxed = 2 };

constexpr int driver_version = 12040;
constexpr unsigned host_memory_type = 1;
constexpr unsigned device_memory_type = 2;
constexpr int no_device_ordinal = -2;
constexpr int dmabuf_handle_type = 1;
constexpr int flush_current_context = 0;
/// As the scope of a flush, and as the order that a GPU keeps without one.
constexpr int flush_to_owner = 100;
constexpr int flush_to_all_devices = 200;
/// Null, and the names of the legacy and the per-thread stream.
constexpr uintptr_t last_default_stream = 2;

}  // namespace softnic::gpu
