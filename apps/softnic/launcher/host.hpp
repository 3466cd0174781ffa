// The host description: a TOML file of devices, their ports and their faults, and of GPUs.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "launcher/gpus.hpp"
#include "nic/device.hpp"

namespace softnic {

/// Its text names the file, and the line and key where there is one.
struct BadHost : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Host {
  std::vector<Device> devices;  ///< One or more.
  std::vector<GpuAttributes> gpus;
};

/// Throws BadHost.
Host read_host(const std::string& file);

}  // namespace softnic
