#pragma once

#include <string>
#include <vector>

#include "probe/probe.hpp"

namespace heddle::app::checkup {

struct Item {
  Device device;
  bool wanted = true;   ///< The `provider` setting lets a connection take it.
  bool broken = false;  ///< Its plugin crashed or hung, or was named and cannot be loaded. It has no name.

  [[nodiscard]] std::string label() const { return device.provider + (device.name.empty() ? "" : " " + device.name); }
};

/// In order of preference.
using Inventory = std::vector<Item>;

/// What the settings allow or, if `only` is not empty, the devices of that name. Throws `Error` if there is no such
/// device, or for a bad setting.
Inventory take_inventory(Probe& probe, const Settings& settings, const std::string& only);

/// Such as "lo, mlx5_0".
std::string device_names(const Inventory& inventory);

}  // namespace heddle::app::checkup
