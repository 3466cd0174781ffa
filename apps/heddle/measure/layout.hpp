#pragma once

#include <unistd.h>

#include <cstdint>

namespace heddle::app {

/// Where the buffers that a side posts come from.
enum class Buffers {
  reuse,   ///< Ordinary memory, used again.
  fresh,   ///< A new mapping for each transfer.
  pool,    ///< `Context::allocate`, used again.
  shared,  ///< Likewise, of the kind that peers on shm can map. A target is too.
};

constexpr std::uint64_t round_up(std::uint64_t size, std::uint64_t unit) { return (size + unit - 1) / unit * unit; }

/// Where a slot starts among its neighbours, on cache lines of its own.
constexpr std::uint64_t offset_of(std::uint64_t slot, std::uint64_t size) { return slot * round_up(size, 128); }

/// The buffers that one side of a run needs.
struct Layout {
  std::uint64_t slots = 1;
  Buffers buffers = Buffers::reuse;
  bool exposed = false;  ///< The peer puts to them or gets from them. Not for fresh ones.

  [[nodiscard]] std::uint64_t bytes_for(std::uint64_t size) const {
    if (buffers != Buffers::fresh) return offset_of(slots, size);
    return slots * round_up(size, static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)));
  }
};

}  // namespace heddle::app
