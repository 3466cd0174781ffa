#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "heddle/export.hpp"
#include "heddle/message.hpp"

namespace heddle {

namespace detail {
class MemoryOwner;
}

/// Where memory lives. More may be added.
enum class MemoryKind : std::uint32_t {
  host = 0,
  /// Host memory that peers on shm can map, if a region covers exactly all of it: their puts and gets are then plain
  /// copies. Each allocation takes a descriptor and whole pages. Not for `register_memory`.
  shared = 1,
  /// A GPU's memory, which the CPU cannot touch. Any operation takes it while its `Memory` lives.
  device = 2,
};

struct MemoryOptions {
  std::size_t size = sizeof(MemoryOptions);  ///< Leave it: it lets later versions add fields.
  MemoryKind kind = MemoryKind::host;
  /// Where device memory is allocated. With -1, on the GPU that the calling thread is using, or else the first.
  std::int64_t gpu = -1;
};

/// Memory that stays registered, from `Context::allocate` or `Context::register_memory`. Every worker of the context
/// recognises any part of it by its address, and transfers host memory with no copy, lock or system call.
///
/// It may be destroyed on any thread, and keeps its context alive. That frees what was allocated, so operations on it
/// must have ended.
class HEDDLE_API Memory {
 public:
  Memory() noexcept;
  Memory(Memory&& other) noexcept;
  Memory& operator=(Memory&& other) noexcept;
  ~Memory();

  /// Empty for an empty handle.
  [[nodiscard]] MutableBytes bytes() const noexcept;

 private:
  friend class Context;
  explicit Memory(std::unique_ptr<detail::MemoryOwner> owner) noexcept;

  std::unique_ptr<detail::MemoryOwner> owner_;
};

/// What registration has cost a context so far. Transfers that are copied because they are short, and those on a
/// provider whose registrations cost nothing, such as ofi:tcp, are neither hits nor misses.
struct MemoryCounters {
  std::size_t size = sizeof(MemoryCounters);  ///< Leave it: it lets later versions add fields.
  std::uint64_t hits = 0;                     ///< Transfers that found their buffer registered.
  std::uint64_t misses = 0;                   ///< Transfers that had to register it, even if they were then copied.
  std::uint64_t evictions = 0;                ///< Idle entries that were dropped to make room.
  std::uint64_t invalidations = 0;            ///< Entries that were dropped because their memory changed.
  std::uint64_t cache_entries = 0;            ///< What counts against memory.cache_entries now.
  std::uint64_t cache_bytes = 0;              ///< What counts against memory.cache_budget now.
  /// The cache, pools, registered memory, regions and staging buffers. A provider's own queues are not counted.
  std::uint64_t pinned_bytes = 0;
  /// Copied to or from device memory through pinned buffers, because no card reached it.
  std::uint64_t device_staged_bytes = 0;
};

}  // namespace heddle
