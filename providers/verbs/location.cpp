#include "location.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <optional>
#include <vector>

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

/// The folders of the PCI devices on the way to `folder`, from the root port on.
std::vector<fs::path> pci_path_to(const fs::path& folder) {
  std::error_code ignored;
  std::vector<fs::path> steps;
  fs::path walked;
  for (const fs::path& part : fs::canonical(folder, ignored)) {
    walked /= part;
    if (is_pci_address(part.string())) steps.push_back(walked);
  }
  return steps;
}

std::optional<std::uint32_t> node_of(const fs::path& function) {
  int node = -1;
  if (std::ifstream(function / "numa_node") >> node && node >= 0) return static_cast<std::uint32_t>(node);
  return std::nullopt;
}

std::uint32_t links_between(const std::vector<fs::path>& one, const std::vector<fs::path>& other) {
  const auto [own, others] = std::ranges::mismatch(one, other);
  if (own == one.begin()) return Location::no_shared_switch;
  return static_cast<std::uint32_t>((one.end() - own) + (other.end() - others));
}

}  // namespace

Location Location::of(const fs::path& device, std::uint32_t node, const std::string& gpu) {
  std::error_code ignored;
  // A virtual function may have a bus address far from its card's.
  const bool is_virtual = fs::exists(device / "device/physfn", ignored);
  const std::vector<fs::path> to_card = pci_path_to(device / (is_virtual ? "device/physfn" : "device"));
  if (to_card.empty()) return {};
  Location location{.card = to_card.back().stem().string(), .bridges = static_cast<std::uint32_t>(to_card.size() - 1)};

  const fs::path sysfs = device.parent_path().parent_path().parent_path();
  const fs::path nodes = sysfs / "devices/system/node";
  const std::optional<std::uint32_t> home = node_of(to_card.back());
  if (home) location.numa_distance = distance_between(nodes, node, *home);

  if (!is_pci_address(gpu)) return location;
  const std::vector<fs::path> to_gpu = pci_path_to(sysfs / "bus/pci/devices" / gpu);
  if (to_gpu.empty()) return location;
  location.gpu_links = links_between(to_card, to_gpu);
  const std::optional<std::uint32_t> gpu_home = node_of(to_gpu.back());
  if (home && gpu_home) location.gpu_numa_distance = distance_between(nodes, *gpu_home, *home);
  return location;
}

std::uint32_t current_numa_node() noexcept {
  unsigned node = 0;
  getcpu(nullptr, &node);
  return node;
}

}  // namespace heddle::verbs
