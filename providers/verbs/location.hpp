// Where a card sits in its host.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace heddle::verbs {

struct Location {
  /// In the kernel's units, which give a node this distance from itself.
  static constexpr std::uint32_t local = 10;
  static constexpr std::uint32_t no_shared_switch = UINT32_MAX;

  std::string card;  ///< The same for all the ports and functions of one card. Empty if it is on no PCI bus.
  std::uint32_t numa_distance = local;
  std::uint32_t bridges = 0;  ///< Between it and the processor.
  /// The PCI links between it and the GPU, if they share a switch. Otherwise their traffic crosses a processor.
  std::uint32_t gpu_links = no_shared_switch;
  std::uint32_t gpu_numa_distance = local;

  /// As seen from a NUMA node, and from the GPU with that PCI address, if any. `device` is its folder in
  /// class/infiniband. A NUMA node that sysfs does not give counts as near.
  static Location of(const std::filesystem::path& device, std::uint32_t node, const std::string& gpu = "");
};

/// The calling thread's, at this moment.
std::uint32_t current_numa_node() noexcept;

}  // namespace heddle::verbs
