// The memory that the driver has handed out, by its address.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "gpu/abi.hpp"
#include "gpu/pages.hpp"

namespace softnic::gpu {

/// A GPU, and also its primary context. A context from cuCtxCreate is another of these, with the same index.
struct Gpu {
  int index = 0;
  std::string pci_address;
  bool exports_dmabufs = true;
  bool orders_writes = false;
  uint64_t context_id = 0;  ///< 0 until the context is retained, and again from a reset until the next retain.
  Pages pages;              ///< Open once the context has been retained.
};

inline bool lies_within(Address address, uint64_t length, Address start, uint64_t size) {
  return address >= start && length <= size && address - start <= size - length;
}

struct Allocation {
  enum class Kind { device, managed, pinned };
  /// Only device memory has the last two, which belong to no context.
  enum class Origin { context, pool, mapping };

  bool holds(Address address, uint64_t length) const { return lies_within(address, length, start, size); }
  /// The address of its first page.
  Address base() const;
  bool can_reach_cards() const { return kind == Kind::device && origin != Origin::pool; }
  /// Aborts if there is one, since `call` is about to free it.
  void check_no_copy_pending(const char* call) const;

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
  Origin origin = Origin::context;
  Gpu* gpu = nullptr;
  Address start = 0;
  uint64_t size = 0;
  uint64_t buffer_id = 0;
  Extent pages;
  bool fresh = true;
  bool sync_memops = false;
  bool accessible = true;  ///< A mapping is not, until cuMemSetAccess.
  uint64_t pending_copies = 0;
};

/// Addresses that the program has reserved for mappings.
struct Reservation {
  bool holds(Address address, uint64_t length) const { return lies_within(address, length, start, size); }

  Address start = 0;
  uint64_t size = 0;
};

class Allocations {
 public:
  /// Null if there is no room.
  Allocation* add(Allocation::Kind kind, Gpu& gpu, uint64_t size);
  void remove(const Allocation& allocation);
  void remove_all_of_context(const Gpu& gpu);

  /// 0 if there is no room.
  Address reserve(const Gpu& gpu, uint64_t size);
  void unreserve(Address start);
  /// The addresses must be reserved, and have no mapping yet.
  void add_mapping(Gpu& gpu, Address start, uint64_t size);
  /// The one that holds this byte, or an empty one.
  Reservation find_reservation(Address address) const;
  bool has_any_within(Address start, uint64_t size) const;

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
  std::map<Address, uint64_t> reservations_;
  uint64_t next_buffer_id_ = 1;
  uint64_t count_ = 0;
};

}  // namespace softnic::gpu
