#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <shared_mutex>
#include <string>

#include "common/descriptor.hpp"
#include "common/host_only.hpp"
#include "heddle/domain.h"
#include "heddle/status.hpp"
#include "memory/range.hpp"

namespace heddle::detail {

/// What a `Memory` on a device is. It never changes.
struct DeviceMemory {
  /// Where some of it lies in a dmabuf.
  struct Export {
    Descriptor descriptor;
    std::uint64_t offset = 0;
  };

  /// A bare dmabuf has no domain, so only a card can reach it.
  [[nodiscard]] bool can_be_copied() const noexcept { return gpu != nullptr; }
  /// Throws `Error` unless all of `part` lies in it.
  void require_whole(Range part) const;
  /// Fails unless its address still names the pages that it did when it was registered. A card keeps those, whereas a
  /// copy follows the address.
  [[nodiscard]] Status check_pages() const noexcept;
  /// Throws `Error`.
  [[nodiscard]] Export export_part(Range part) const;

  Range range;
  bool is_writable = true;
  const heddle_domain* domain = nullptr;
  const heddle_gpu* gpu = nullptr;
  std::uint64_t identity = 0;
  Export dmabuf;  ///< Of one that has no domain.
};

/// A context's device memory, by address. Thread-safe.
class DeviceMemories {
 public:
  /// It must overlap none. Throws if memory runs out.
  void add(DeviceMemory memory);
  void remove(Range range) noexcept;

  /// One that overlaps the bytes, or null. It takes no lock for an address that is beyond them all.
  [[nodiscard]] std::shared_ptr<const DeviceMemory> find(Range bytes) const noexcept {
    const bool is_near = bytes.start < highest_.load(std::memory_order_relaxed) &&
                         bytes.end > lowest_.load(std::memory_order_relaxed) && bytes.size() != 0;
    return is_near ? look_up(bytes) : nullptr;
  }
  [[nodiscard]] bool holds(Bytes bytes) const noexcept { return find(Range::of(bytes)) != nullptr; }

  /// Either side may be host memory. Throws `Error`.
  void copy_now(std::byte* to, Bytes from) const;

  /// Of the first GPU that had any. Empty before that.
  [[nodiscard]] std::string pci_address() const;

  std::atomic<std::uint64_t> staged_bytes = 0;

 private:
  [[nodiscard]] std::shared_ptr<const DeviceMemory> look_up(Range bytes) const noexcept;
  void note_bounds() noexcept;

  std::atomic<std::uintptr_t> lowest_ = Range::top;
  std::atomic<std::uintptr_t> highest_ = 0;
  mutable std::shared_mutex mutex_;
  std::map<std::uintptr_t, std::shared_ptr<const DeviceMemory>> by_end_;
  const heddle_gpu* first_gpu_ = nullptr;
};

}  // namespace heddle::detail
