#include "info/rails.hpp"

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <map>
#include <memory>

#include "common/text.hpp"
#include "info/system.hpp"
#include "probe/finding.hpp"

namespace heddle::app::checkup {

namespace {

/// What rails.count = "auto" means for cards.
constexpr std::size_t usual_cards = 2;

std::vector<Rail> ports_in(const Inventory& inventory) {
  std::map<unsigned long, Rail> ranked;
  for (const auto& [device, wanted, broken] : inventory) {
    if (device.provider != "verbs" || !wanted) continue;
    for (const auto& [name, value] : device.details) {
      const std::vector<std::string> words = split(name, '.');
      if (words.size() != 3 || words[0] != "ports" || words[2] != "rank") continue;
      const std::string rate = detail_of(device, fmt::format("ports.{}.rate", words[1]));
      ranked[std::stoul(value)] = {.provider = device.provider,
                                   .name = device.name + "/" + words[1],
                                   .device = device.name,
                                   .rate = rate == "unknown" ? "" : rate,
                                   .numa_node = placement_of(device).value_or(Placement{}).numa_node,
                                   .emulated = device.emulated};
    }
  }
  std::vector<Rail> rails;
  rails.reserve(ranked.size());
  for (auto& [rank, rail] : ranked) rails.push_back(std::move(rail));
  return rails;
}

/// As the kernel's addresses are written. Empty if it is no address.
std::string usual_form(const std::string& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), nullptr, &hints, &found) != 0) return "";
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  return address_text(found->ai_addr);
}

Rail rail_named(const std::string& entry, const std::vector<NetworkInterface>& interfaces) {
  Rail rail{.provider = "tcp", .name = plain(entry), .address = usual_form(entry)};
  const auto found = std::ranges::find_if(interfaces, [&](const NetworkInterface& interface) {
    return rail.address.empty() ? interface.name == rail.name : interface.has_address(rail.address);
  });
  if (found == interfaces.end()) {
    rail.problem =
        rail.address.empty() ? "this host has no such interface" : "no interface of this host has that address";
    return rail;
  }
  rail.device = found->name;
  // A link-local address is taken only if it is named.
  for (const std::string& address : found->addresses) {
    if (rail.address.empty() && address.find('%') == std::string::npos) rail.address = address;
  }
  if (rail.address.empty()) {
    rail.problem = "it has no address";
  } else if (!found->is_running) {
    rail.problem = "its link is down";
  }
  const std::filesystem::path folder = sysfs() / "class/net" / rail.device;
  if (const auto megabits = number_in(folder / "speed")) rail.rate = fmt::format("{:g} Gb/sec", *megabits / 1e3);
  rail.numa_node = number_in(folder / "device/numa_node");
  return rail;
}

std::vector<Rail> interfaces_in(const std::string& setting) {
  const std::vector<NetworkInterface> interfaces = network_interfaces();
  std::vector<Rail> rails;
  for (const std::string& entry : split(setting, ',')) {
    if (!entry.empty()) rails.push_back(rail_named(entry, interfaces));
  }
  return rails;
}

void append_rails(std::vector<Rail>& all, std::vector<Rail> rails, std::size_t at_once) {
  std::size_t usable = 0;
  for (Rail& rail : rails) {
    rail.spare = rail.problem.empty() && ++usable > at_once;
    all.push_back(std::move(rail));
  }
}

}  // namespace

std::vector<Rail> list_rails(const Settings& settings, const Inventory& inventory) {
  const std::string& count = settings.get("rails.count");
  const auto at_once = [&](std::size_t usual) { return count == "auto" ? usual : std::stoul(count); };
  std::vector<Rail> rails;
  append_rails(rails, ports_in(inventory), at_once(usual_cards));
  if (std::ranges::any_of(inventory, [](const Item& item) { return item.device.provider == "tcp"; }))
    append_rails(rails, interfaces_in(settings.get("tcp.interfaces")), at_once(SIZE_MAX));
  return rails;
}

std::string rail_text(const Rail& rail) {
  if (!rail.problem.empty()) return rail.problem;
  std::string text = rail.spare ? "spare" : "in use";
  if (rail.provider == "tcp") text += fmt::format(", {} on {}", rail.address, rail.device);
  text += ", " + (rail.rate.empty() ? "rate unknown" : rail.rate);
  return text + (rail.numa_node ? fmt::format(", NUMA node {}", *rail.numa_node) : ", no NUMA node");
}

}  // namespace heddle::app::checkup
