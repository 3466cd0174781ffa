#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <shared_mutex>
#include <string>
#include <vector>

#include "common/descriptor.hpp"
#include "common/host_only.hpp"
#include "heddle/domain.h"
#include "heddle/status.hpp"
#include "memory/range.hpp"

namespace heddle::detail {

/// What a `Memory` on a device is. It never changes once it has been added.
struct DeviceMemory {
  static constexpr std::size_t section_size = std::size_t{64} << 20;

  /// Where some of it lies in a dmabuf.
  struct Export {
    Descriptor descriptor;
    std::uint64_t offset = 0;
  };

  /// A bare dmabuf has no domain, so only a card can reach it.
  [[nodiscard]] bool can_be_copied() const noexcept { return gpu != nullptr; }
  /// Throws `Error` unless all of `part` lies in it.
  void require_whole(Range part) const;
  /// Notes which pages its addresses name now. Throws if memory runs out.
  void note_pages();
  /// Fails unless this part of it still names those. A card keeps them, whereas a copy follows the address.
  [[nodiscard]] Status check_pages(Range part) const noexcept;
  /// Throws `Error`.
  [[nodiscard]] Export export_part(Range part) const;

  Range range;
  bool is_writable = true;
  const heddle_domain* domain = nullptr;
  const heddle_gpu* gpu = nullptr;
  Export dmabuf;  ///< Of one that has no domain.
  /// One for each section. A range may have thousands of mappings, and a transfer should ask only about its own.
  std::vector<std::uint64_t> identities;
};

/// A context's device memory, by address. Thread-safe.
class DeviceMemories {
 public:
  /// It must overlap none. Throws if memory runs out.
  void add(DeviceMemory memory);
  void remove(Range range) noexcept;

  /// One that overlaps the bytes, or null. It takes no lock for host memory that is beyond them all, or in one of the
  /// gaps between them that the calling thread has met last.
  [[nodiscard]] std::shared_ptr<const DeviceMemory> find(Range bytes) const noexcept {
    const bool is_near = bytes.start < highest_.load(std::memory_order_relaxed) &&
                         bytes.end > lowest_.load(std::memory_order_relaxed) && bytes.size() != 0;
    return is_near ? look_up(bytes) : nullptr;
  }
  [[nodiscard]] bool holds(Bytes bytes) const noexcept { return find(Range::of(bytes)) != nullptr; }

  /// Either side may be host memory. Throws `Error`.
  void copy_now(std::byte* to, Bytes from) const;

  /// Of the GPU that has had some for longest. Empty while none has any.
  [[nodiscard]] std::string pci_address() const;

  // Of all the workers' pipelines.
  std::atomic<std::uint64_t> staged_bytes = 0;
  std::atomic<std::uint64_t> pinned_bytes = 0;

 private:
  struct GpuInUse {
    const heddle_gpu* gpu;
    std::size_t memories;
  };

  [[nodiscard]] std::shared_ptr<const DeviceMemory> look_up(Range bytes) const noexcept;
  void note_bounds() noexcept;

  // Every post reads these, so they keep off the lines that the counters and the lock write.
  alignas(cache_line) std::atomic<std::uintptr_t> lowest_ = Range::top;
  std::atomic<std::uintptr_t> highest_ = 0;
  std::atomic<std::uint64_t> last_addition_ = 0;  ///< Its number among those of the process.
  alignas(cache_line) mutable std::shared_mutex mutex_;
  std::map<std::uintptr_t, std::shared_ptr<const DeviceMemory>> by_end_;
  std::vector<GpuInUse> gpus_;  ///< Oldest first.
};

}  // namespace heddle::detail
