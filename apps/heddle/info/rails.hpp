#pragma once

#include <optional>
#include <string>
#include <vector>

#include "info/inventory.hpp"

namespace heddle::app::checkup {

/// A port, or an entry of tcp.interfaces.
struct Rail {
  std::string provider;
  std::string name;    ///< Such as "mlx5_0/1", "eth1" or "192.0.2.1".
  std::string device;  ///< Its card or interface. Empty if there is none.
  std::string address;
  std::string rate;
  std::optional<unsigned> numa_node;
  bool emulated = false;
  bool spare = false;   ///< It is beyond rails.count.
  std::string problem;  ///< Why it cannot be used.
};

/// Of each provider in turn, in the order in which a connection takes them.
std::vector<Rail> list_rails(const Settings& settings, const Inventory& inventory);

/// Such as "100 Gb/sec, NUMA node 0, spare", or its problem.
std::string rail_text(const Rail& rail);

}  // namespace heddle::app::checkup
