// Who holds this process's memory. Linking footprint.cpp replaces operator new and mmap.
#pragma once

#include <cstddef>

namespace heddle::bench {

/// In bytes. Heap blocks count with the allocator's overhead; mappings count whole, touched or not, and stay counted.
struct Footprint {
  struct Share {
    std::ptrdiff_t heap = 0;
    std::ptrdiff_t mapped = 0;
  };
  Share core;
  Share provider;
  std::ptrdiff_t c_heap = 0;  ///< What did not come through operator new, which is libfabric's.
  std::ptrdiff_t resident = 0;
};

/// From now on, looks up the stack of each allocation for the core or a plugin, and charges the nearer.
void charge_allocations(bool on) noexcept;
Footprint footprint();

}  // namespace heddle::bench
