// The host description: a TOML file of devices, their ports and their faults.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "nic/device.hpp"

namespace softnic {

/// Its text names the file, and the line and key where there is one.
struct BadHost : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Gives one device or more. Throws BadHost.
std::vector<Device> read_host(const std::string& file);

}  // namespace softnic
