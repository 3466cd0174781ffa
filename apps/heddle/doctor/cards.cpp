#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "common/text.hpp"
#include "doctor/checks.hpp"
#include "info/system.hpp"
#include "probe/finding.hpp"

namespace heddle::app::checkup {

namespace {

/// Reads the kernel's form: "0-3,8".
std::vector<unsigned> numbers_in(const std::string& list) {
  std::vector<unsigned> numbers;
  for (const std::string& range : split(list, ',')) {
    unsigned first = 0;
    unsigned last = 0;
    const int found = std::sscanf(range.c_str(), "%5u-%5u", &first, &last);
    for (unsigned number = first; found > 0 && number <= std::max(first, last); ++number) numbers.push_back(number);
  }
  return numbers;
}

std::string about_node(unsigned node, const char* file) {
  return first_line(sysfs() / fmt::format("devices/system/node/node{}", node) / file);
}

bool may_run_on(unsigned node) {
  std::array<cpu_set_t, 8> allowed{};
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return true;
  return std::ranges::any_of(numbers_in(about_node(node, "cpulist")),
                             [&](unsigned cpu) { return CPU_ISSET_S(cpu, sizeof allowed, allowed.data()); });
}

Finding check_numa(const Placement& place) {
  if (!place.numa_node) return {.step = "numa", .cause = "the card belongs to no one node"};
  const unsigned home = *place.numa_node;
  // There is a distance for each node that is online, in order.
  const std::vector<unsigned> nodes = numbers_in(first_line(sysfs() / "devices/system/node/online"));
  const std::vector<std::string> distances = split(about_node(home, "distance"), ' ');
  std::string others;
  for (std::size_t at = 0; at < std::min(nodes.size(), distances.size()); ++at) {
    if (nodes[at] == home || !may_run_on(nodes[at])) continue;
    others += fmt::format("{}node {} (distance {})", others.empty() ? "" : ", ", nodes[at], distances[at]);
  }
  if (others.empty()) return {.step = "numa", .cause = fmt::format("the card and this process are on node {}", home)};
  const bool is_free = may_run_on(home);
  return {is_free ? Verdict::note : Verdict::warning, "numa",
          fmt::format("the card is on node {}, but this process {} on {}", home, is_free ? "may also run" : "runs only",
                      others),
          fmt::format("Keep programs beside the card: numactl --cpunodebind={0} --membind={0}, or CPUs {1}", home,
                      about_node(home, "cpulist"))};
}

Finding check_iommu(const Placement& place) {
  if (place.iommu == "none") return {.step = "iommu", .cause = "no IOMMU serves the card"};
  if (place.iommu == "identity") return {.step = "iommu", .cause = "the IOMMU passes addresses through (identity)"};
  if (!place.iommu.starts_with("DMA")) {
    return {Verdict::note, "iommu", "the IOMMU's mode is " + place.iommu, "See `dmesg | grep -i iommu`"};
  }
  return {
      Verdict::warning, "iommu",
      fmt::format("the IOMMU translates for the card ({}), so registering costs more, which a benchmark that reuses "
                  "one buffer hides",
                  place.iommu),
      "Measure it with `heddle bw -s 1M --buffers fresh`. Reuse buffers or take them from Context::allocate, or boot "
      "with iommu=pt if the card need not be confined"};
}

}  // namespace

void check_cards(const Inventory& inventory, FindingLog& log) {
  std::set<std::string> seen;
  for (const Item& item : inventory) {
    const auto place = placement_of(item.device);
    if (!place || !seen.insert(place->card).second) continue;
    log.begin_section("card " + place->card, {.name = place->card, .emulated = item.device.emulated});
    log.add(check_iommu(*place));
    log.add(check_numa(*place));
  }
  if (!seen.empty()) return;
  for (const char* step : {"iommu", "numa"}) log.add({.step = step, .cause = "there is no card on a bus to look at"});
}

void check_unseen_cards(const Inventory& inventory, FindingLog& log) {
  const auto from_verbs = [](const Item& item) { return item.device.provider == "verbs"; };
  if (std::ranges::none_of(inventory, from_verbs) || std::ranges::any_of(inventory, &Item::broken)) return;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(sysfs() / "class/infiniband", ignored)) {
    const std::string card = plain(entry.path().filename().string());
    if (std::ranges::count(inventory, "verbs " + card, &Item::label) != 0) continue;
    log.begin_section("card " + card, {.name = card});
    log.add({Verdict::warning, "driver", "the kernel has this card, but the verbs provider does not list it",
             "Install the verbs plugin and the card's user-space driver (ibverbs-providers), run modprobe ib_uverbs, "
             "and give a container /dev/infiniband"});
  }
}

}  // namespace heddle::app::checkup
