#pragma once

#include <cstddef>
#include <string>

namespace heddle {

/// A GPU that device memory can be on.
struct Gpu {
  int index = 0;       ///< For `MemoryOptions::gpu`.
  std::string domain;  ///< Its plugin, such as "cuda".
  std::string name;
  std::string pci_address;  ///< Empty if it is not known.
  bool emulated = false;    ///< Software stands in for it, so timings mean nothing.
};

}  // namespace heddle
