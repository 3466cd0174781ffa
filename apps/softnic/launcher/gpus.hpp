// The software GPUs of a host, as the launcher knows them. Their driver runs in each process that loads it.
#pragma once

#include <cstddef>
#include <string>

namespace softnic {

inline constexpr size_t max_gpus = 8;
inline constexpr size_t default_gpus = 2;

struct GpuAttributes {
  /// The default for a host's GPU of this index.
  explicit GpuAttributes(size_t index) : pci_path("0000:00:1a." + std::to_string(index)) {}

  std::string pci_address() const { return pci_path.substr(pci_path.rfind('/') + 1); }

  std::string pci_path;  ///< Its bridges' addresses, and then its own.
  int numa_node = -1;
  bool exports_dmabufs = true;
};

}  // namespace softnic
