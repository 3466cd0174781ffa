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
  device,  ///< Likewise, on a GPU. The CPU must not touch them.
};

constexpr std::uint64_t round_up(std::uint64_t size, std::uint64_t unit) { return (size + unit - 1) / unit * unit; }

/// Where a slot starts among its neighbours, on cache lines of its own.
constexpr std::uint64_t offset_of(std::uint64_t slot, std::uint64_t size) { return slot * round_up(size, 128); }

/// Some buffers of the size under test.
struct Layout {
  std::uint64_t slots = 0;
  Buffers buffers = Buffers::reuse;
  std::uint64_t working_set = 0;  ///< If it is not 0, there are no slots: transfers walk through that many bytes.

  [[nodiscard]] std::uint64_t bytes_for(std::uint64_t size) const {
    if (working_set != 0) return working_set;
    if (buffers != Buffers::fresh) return offset_of(slots, size);
    return slots * round_up(size, static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)));
  }
};

/// The buffers that one side needs for one connection.
struct Layouts {
  Layout source;  ///< Those that it sends or puts from, or gets into.
  Layout sink;    ///< Those that it receives into, or exposes.

  [[nodiscard]] std::uint64_t bytes_for(std::uint64_t size) const {
    return source.bytes_for(size) + sink.bytes_for(size);
  }
};

}  // namespace heddle::app
