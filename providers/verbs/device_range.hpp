// Registering a GPU's memory: as a dmabuf, or else as peer memory, which the kernel knows by its address.
#pragma once

#include "device.hpp"
#include "heddle/provider_device_memory.h"

namespace heddle::verbs {

struct DeviceRegion {
  Handle<ibv_mr> handle;
  bool takes_windows;
};

inline std::span<std::byte> bytes_of(const heddle_device_range& range) noexcept {
  return {static_cast<std::byte*>(range.data), range.length};
}

/// The card is to call the first byte `address`. `access` holds HEDDLE_ACCESS_* bits. Throws `Failure`.
DeviceRegion register_device_range(const Device& device, const heddle_device_range& range, std::uint64_t address,
                                   std::uint32_t access, MemoryPolicy policy);

}  // namespace heddle::verbs
