#pragma once

#include "context/environment.hpp"
#include "memory/device_memories.hpp"

namespace heddle::detail {

/// Makes device memory known to a context for as long as it lives. Cards register it at its first use. The
/// constructors throw `Error`.
class DeviceArena {
 public:
  /// Allocates it. See `MemoryOptions::gpu`.
  DeviceArena(Environment& environment, std::size_t size, std::int64_t gpu);
  /// The caller's own.
  DeviceArena(Environment& environment, Range range, bool writable);
  DeviceArena(Environment& environment, Range range, int dmabuf, std::uint64_t offset);
  DeviceArena(const DeviceArena&) = delete;
  DeviceArena& operator=(const DeviceArena&) = delete;
  ~DeviceArena();

  [[nodiscard]] Range range() const noexcept { return range_; }

 private:
  struct Free {
    void operator()(void* data) const noexcept { domain->free(gpu, data); }
    const heddle_domain* domain;
    const heddle_gpu* gpu;
  };

  void adopt(const heddle_domain& domain, bool writable);
  void add(DeviceMemory memory);

  ContextMemory& shared_;
  Range range_;
  std::unique_ptr<void, Free> allocation_{nullptr, Free{nullptr, nullptr}};
};

}  // namespace heddle::detail
