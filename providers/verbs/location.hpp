// Where a card sits in its host.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace heddle::verbs {

struct Location {
  /// In the kernel's units, which give a node this distance from itself.
  static constexpr std::uint32_t local = 10;

  std::string card;  ///< The same for all the ports and functions of one card. Empty if it is on no PCI bus.
  std::uint32_t numa_distance = local;
  std::uint32_t bridges = 0;  ///< Between it and the processor.

  /// As seen from a NUMA node. `device` is its folder in class/infiniband. What sysfs does not say counts as near.
  static Location of(const std::filesystem::path& device, std::uint32_t node);
};

/// The calling thread's, at this moment.
std::uint32_t current_numa_node() noexcept;

}  // namespace heddle::verbs
