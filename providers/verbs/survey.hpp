// Describes this host's RDMA devices.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "choice.hpp"
#include "device.hpp"

namespace heddle::verbs {

struct Survey {
  std::vector<DeviceInfo> devices;
  std::map<std::string, std::shared_ptr<Device>> opened;

  /// A device or port that cannot be read is described by its problem. Throws `Failure` if there is no device.
  static Survey take();
};

}  // namespace heddle::verbs
