// The part of CUDA's driver API that the plugin uses. It is declared here, so that building needs no toolkit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace heddle::cuda {

using Address = std::uint64_t;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;

enum class Result : int {
  success = 0,
  out_of_memory = 2,
  not_initialized = 3,
  deinitialized = 4,
  no_device = 100,
  not_ready = 600,
};

enum class DeviceAttribute : int {
  unified_addressing = 41,
  flush_options = 117,
  write_ordering = 118,
  dmabuf_supported = 124,
};

enum class PointerAttribute : int {
  context = 1,
  memory_type = 2,
  sync_memops = 6,
  buffer_id = 7,
  is_managed = 8,
  device_ordinal = 9,
  range_start = 11,
  range_size = 12,
  mapped = 13,
  pool = 17,
};

constexpr unsigned memory_type_device = 2;
constexpr unsigned stream_non_blocking = 1;
constexpr unsigned event_without_timing = 2;
constexpr unsigned pinned_for_all_contexts = 1;
constexpr int handle_type_dmabuf = 1;
constexpr int flush_option_host = 1;
constexpr int flush_current_context = 0;
/// As an ordering and as the scope of a flush: the GPU that owns the memory sees a card's writes.
constexpr int visible_to_owner = 100;

struct Driver {
  Result (*init)(unsigned flags);
  Result (*get_version)(int* version);
  Result (*get_error_name)(Result result, const char** name);

  Result (*count_devices)(int* count);
  Result (*get_device)(int* device, int index);
  Result (*get_device_name)(char* name, int room, int device);
  Result (*get_pci_address)(char* address, int room, int device);
  Result (*get_device_attribute)(int* value, DeviceAttribute attribute, int device);

  Result (*retain_primary_context)(Context* context, int device);
  Result (*get_primary_context_state)(int device, unsigned* flags, int* is_active);
  Result (*get_current_context)(Context* context);
  Result (*get_current_device)(int* device);
  Result (*exchange_capture_mode)(int* mode);
  Result (*push_context)(Context context);
  Result (*pop_context)(Context* context);

  Result (*allocate)(Address* address, std::size_t length);
  Result (*free)(Address address);
  Result (*allocate_pinned)(void** data, std::size_t length, unsigned flags);
  Result (*free_pinned)(void* data);
  Result (*get_address_range)(Address* start, std::size_t* length, Address address);
  Result (*get_pointer_attributes)(unsigned count, PointerAttribute* attributes, void** values, Address address);
  Result (*set_pointer_attribute)(const void* value, PointerAttribute attribute, Address address);

  Result (*create_stream)(Stream* stream, unsigned flags);
  Result (*destroy_stream)(Stream stream);
  Result (*synchronize_stream)(Stream stream);
  Result (*start_fill)(Address to, unsigned char value, std::size_t length, Stream stream);
  Result (*start_copy)(Address to, Address from, std::size_t length, Stream stream);

  Result (*create_event)(Event* event, unsigned flags);
  Result (*destroy_event)(Event event);
  Result (*record_event)(Event event, Stream stream);
  Result (*query_event)(Event event);

  /// Null before CUDA 12.
  Result (*get_context_id)(Context context, unsigned long long* id);
  /// Null before CUDA 11.7.
  Result (*export_range)(void* handle, Address start, std::size_t length, int type, unsigned long long flags);
  /// Null before CUDA 11.3.
  Result (*flush_writes)(int target, int scope);
};

/// Loads and starts the driver at the first call, for ever. Throws `Failure` if there is none, and in a child that was
/// forked after that call: the driver's state does not survive a fork.
const Driver& driver();

/// Its name, and what it means where the name does not say.
std::string describe(const Driver& calls, Result result);

/// Such as "CUDA 12.4".
std::string driver_version();

inline Address address_of(const void* data) noexcept { return reinterpret_cast<std::uintptr_t>(data); }

}  // namespace heddle::cuda
