// Describes this host's RDMA devices.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "choice.hpp"
#include "device.hpp"

namespace heddle::verbs {

class DeviceList {
 public:
  /// Throws `Failure` if there is no device.
  DeviceList();
  [[nodiscard]] std::span<ibv_device* const> devices() const noexcept {
    return {list_.get(), static_cast<std::size_t>(count_)};
  }

 private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list_;
};

PortInfo describe_port(const Device& device, std::uint8_t number);

struct Survey {
  std::vector<DeviceInfo> devices;
  std::map<std::string, std::shared_ptr<Device>> opened;

  /// A device or port that cannot be read is described by its problem. Distances are from `numa_node`, and from the
  /// GPU with that PCI address. With `only`, the other devices are left out. Throws `Failure` if there is no device.
  static Survey take(std::uint32_t numa_node = current_numa_node(), const std::string& only = "",
                     const std::string& gpu = "");
  /// Throws `Failure`.
  [[nodiscard]] const DeviceInfo& named(const std::string& name) const;
};

}  // namespace heddle::verbs
