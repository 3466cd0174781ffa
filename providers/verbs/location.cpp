#include "location.hpp"

#include <sched.h>

#include <cstdio>
#include <fstream>

namespace heddle::verbs {
namespace {

namespace fs = std::filesystem;

/// Such as 0000:3b:00.1.
bool is_pci_address(const std::string& name) {
  int length = 0;
  std::sscanf(name.c_str(), "%*x:%*x:%*x.%*x%n", &length);
  return length != 0 && static_cast<std::size_t>(length) == name.size();
}

std::uint32_t distance_between(const fs::path& nodes, std::uint32_t from, std::uint32_t to) {
  const auto folder = [&](std::uint32_t node) { return nodes / ("node" + std::to_string(node)); };
  std::ifstream row(folder(from) / "distance");
  std::uint32_t distance = 0;
  std::error_code ignored;
  // The row has a number for each node that exists, and their own numbers may have gaps.
  for (std::uint32_t node = 0; node <= to && row; ++node) {
    if (fs::exists(folder(node), ignored)) row >> distance;
  }
  return row ? distance : Location::local;
}

}  // namespace

Location Location::of(const fs::path& device, std::uint32_t node) {
  std::error_code ignored;
  // A virtual function may have a bus address far from its card's.
  const bool is_virtual = fs::exists(device / "device/physfn", ignored);
  fs::path walked;
  fs::path function;
  Location location;
  for (const fs::path& part : fs::canonical(device / (is_virtual ? "device/physfn" : "device"), ignored)) {
    walked /= part;
    if (!is_pci_address(part.string())) continue;
    location.bridges += function.empty() ? 0 : 1;
    function = walked;
  }
  if (function.empty()) return location;
  location.card = function.stem().string();
  if (int home = -1; std::ifstream(function / "numa_node") >> home && home >= 0) {
    const fs::path sysfs = device.parent_path().parent_path().parent_path();
    location.numa_distance = distance_between(sysfs / "devices/system/node", node, static_cast<std::uint32_t>(home));
  }
  return location;
}

std::uint32_t current_numa_node() noexcept {
  unsigned node = 0;
  getcpu(nullptr, &node);
  return node;
}

}  // namespace heddle::verbs
