// The memory that the driver has handed out, by its address.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "gpu/abi.hpp"
#include "gpu/pages.hpp"

namespace softnic::gpu {

/// A GPU, and also its primary context.
struct Gpu {
  int index = 0;
  std::string pci_address;
  bool exports_dmabufs = true;
  Pages pages;  ///< Open once the context has been retained.
};

struct Allocation {
  enum class Kind { device, managed, pinned };

  bool holds(Address address, uint64_t length) const {
    return address >= start && length <= size && address - start <= size - length;
  }
  /// The address of its first page.
  Address base() const;

  // These are for device memory only.
  void read(Address address, MutableBytes to);
  void read_flushed(Address address, MutableBytes to);
  void write(Address address, Bytes from);
  void fill(Address address, uint64_t length, std::byte value);
  /// Of whole pages, from among its own. Empty if the process is out of descriptors.
  Descriptor export_dmabuf(Address address, uint64_t length);
  /// Writes the junk that fresh memory holds, unless all of it is about to be `overwritten`. Returns the address's
  /// offset in the GPU's file.
  uint64_t prepare(Address address, uint64_t overwritten = 0);

  Kind kind = Kind::device;
  Gpu* gpu = nullptr;
  Address start = 0;
  uint64_t size = 0;
  uint64_t buffer_id = 0;
  Extent pages;
  bool fresh = true;
  bool sync_memops = false;
  uint64_t pending_copies = 0;
};

class Allocations {
 public:
  /// Null if there is no room.
  Allocation* add(Allocation::Kind kind, Gpu& gpu, uint64_t size);
  void remove(const Allocation& allocation);

  /// The one that holds this byte, or null.
  Allocation* find(Address address);
  /// The one that has the page of this byte, or null.
  Allocation* find_by_page(Address address);
  /// Does any of this lie among the addresses that are kept for device memory, in use or not?
  bool touches_device_addresses(Address address, uint64_t length) const;
  /// Of device and managed memory.
  uint64_t count() const { return count_; }

 private:
  Address take_device_addresses(const Gpu& gpu, uint64_t length);

  std::map<Address, Allocation> by_base_;
  std::map<Address, uint64_t> device_addresses_;             ///< Never unmapped, so a stale address still crashes.
  std::map<uint64_t, std::vector<Address>> free_by_length_;  ///< The last one freed is the next one used.
  uint64_t next_buffer_id_ = 1;
  uint64_t count_ = 0;
};

}  // namespace softnic::gpu
