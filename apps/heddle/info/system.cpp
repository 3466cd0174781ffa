#include "info/system.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <memory>

#include "common/text.hpp"
#include "probe/finding.hpp"

namespace heddle::app::checkup {

std::filesystem::path sysfs() {
  const char* chosen = std::getenv("SYSFS_PATH");
  return chosen != nullptr ? chosen : "/sys";
}

std::string first_line(const std::filesystem::path& file) {
  std::ifstream stream(file);
  std::string line;
  std::getline(stream, line);
  return plain(line);
}

std::optional<unsigned> number_in(const std::filesystem::path& file) {
  const std::string text = first_line(file);
  unsigned number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{}) return std::nullopt;
  return number;
}

std::string kernel_release() {
  utsname names{};
  return uname(&names) == 0 ? plain(names.release) : "unknown";
}

std::optional<Placement> placement_of(const Device& device) {
  if (!device.rdma) return std::nullopt;
  Placement place{.card = device.name};
  if (place.card.ends_with("-rdm")) place.card.resize(place.card.rfind('-'));  // libfabric's name for an EFA
  for (const char* kind : {"class/infiniband", "class/cxi"}) {
    const std::filesystem::path bus = sysfs() / kind / place.card / "device";
    std::error_code ignored;
    if (!std::filesystem::exists(bus, ignored)) continue;
    place.iommu = std::filesystem::exists(bus / "iommu_group", ignored) ? first_line(bus / "iommu_group/type") : "none";
    if (place.iommu.empty()) place.iommu = "unknown";
    place.numa_node = number_in(bus / "numa_node");
    return place;
  }
  return std::nullopt;
}

std::string address_text(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return "";
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

bool NetworkInterface::has_address(const std::string& address) const {
  // The loopback interface answers for all of 127.0.0.0/8.
  return std::ranges::count(addresses, address) != 0 || (is_loopback && address.starts_with("127."));
}

std::vector<NetworkInterface> network_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_errno("list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<NetworkInterface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const NetworkInterface listed{.name = plain(entry->ifa_name),
                                  .is_loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0,
                                  .is_running = (entry->ifa_flags & IFF_RUNNING) != 0};
    const auto known = std::ranges::find(interfaces, listed.name, &NetworkInterface::name);
    NetworkInterface& interface = known != interfaces.end() ? *known : interfaces.emplace_back(listed);
    if (std::string text = address_text(entry->ifa_addr); !text.empty()) interface.addresses.push_back(std::move(text));
  }
  return interfaces;
}

Interface interface_of(const Device& device) {
  if (device.rdma) return Interface::none;
  for (const NetworkInterface& interface : network_interfaces()) {
    if (interface.name == device.name) return interface.is_loopback ? Interface::loopback : Interface::outer;
  }
  return Interface::none;
}

}  // namespace heddle::app::checkup
