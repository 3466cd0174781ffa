#include "info/system.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/utsname.h>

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
    const std::string node = first_line(bus / "numa_node");  // -1 if the firmware does not say
    if (unsigned number = 0; std::from_chars(node.data(), node.data() + node.size(), number).ec == std::errc{}) {
      place.numa_node = number;
    }
    return place;
  }
  return std::nullopt;
}

Interface interface_of(const Device& device) {
  if (device.rdma) return Interface::none;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_errno("list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (device.name != plain(entry->ifa_name)) continue;
    return (entry->ifa_flags & IFF_LOOPBACK) != 0 ? Interface::loopback : Interface::outer;
  }
  return Interface::none;
}

}  // namespace heddle::app::checkup
