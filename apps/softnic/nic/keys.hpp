// What a memory key lets the device do.
#pragma once

#include "nic/nic.hpp"
#include "nic/wqe.hpp"

namespace softnic {

/// Why memory is wanted.
struct Use {
  const Qp& qp;
  const Pd& pd;
  uint32_t rights;     ///< IBV_ACCESS_* bits.
  uint32_t operation;  ///< An IBV_ODP_SUPPORT_* bit.
};

struct Place {
  uint64_t address = 0;
  bool relaxed = false;
  Dmabuf* dmabuf = nullptr;  ///< If there is one, `address` is an offset in it, and the process's memory plays no part.

  bool read(Memory& memory, MutableBytes to) const {
    return dmabuf ? dmabuf->read(address, to) : memory.read(address, to);
  }
  bool write(Memory& memory, Bytes from, uint64_t offset = 0) const {
    return dmabuf ? dmabuf->write(address + offset, from) : memory.write(address + offset, from);
  }
  bool write_in_order(Memory& memory, Bytes from) const {
    return dmabuf ? dmabuf->write(address, from) : memory.write_in_order(address, from);
  }
};

/// The memory behind a key, unless the domain, QP, rights or bounds are wrong, or it cannot be paged in for this use.
std::optional<Place> translate(Nic& nic, const Use& use, uint32_t key, uint64_t iova, uint64_t size);

/// The IBV_ODP_SUPPORT_* bit for a WQE's own buffers, and for the target of a one-sided one.
uint32_t paged_operation(const SendWqe& wqe);

}  // namespace softnic
