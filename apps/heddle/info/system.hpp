/// What the kernel says of the host, and of a device's place in it. Like libibverbs, it obeys SYSFS_PATH.
#pragma once

#include <sys/socket.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "heddle/device.hpp"

namespace heddle::app::checkup {

std::filesystem::path sysfs();
/// The first line, made plain. Empty if the file cannot be read.
std::string first_line(const std::filesystem::path& file);

/// Nothing if it is missing or negative, as a NUMA node or a speed is where the kernel does not know.
std::optional<unsigned> number_in(const std::filesystem::path& file);

std::string kernel_release();

/// Where a card sits.
struct Placement {
  std::string card;   ///< The kernel's name for it.
  std::string iommu;  ///< "none", or its group's type, such as "identity" or "DMA-FQ".
  std::optional<unsigned> numa_node;
};

/// Nothing for what is no card, or is on no bus, as Soft-RoCE is.
std::optional<Placement> placement_of(const Device& device);

/// In numbers. Empty unless it is an IP address.
std::string address_text(const sockaddr* address);

struct NetworkInterface {
  std::string name;
  bool is_loopback = false;
  bool is_running = false;
  std::vector<std::string> addresses;  ///< IPv4 first. A link-local IPv6 one ends with its scope: "%eth0".

  [[nodiscard]] bool has_address(const std::string& address) const;
};

std::vector<NetworkInterface> network_interfaces();

enum class Interface { none, loopback, outer };

/// Whether the device is a network interface, which a provider uses through sockets.
Interface interface_of(const Device& device);

}  // namespace heddle::app::checkup
