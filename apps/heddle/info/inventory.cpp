#include "info/inventory.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "common/text.hpp"
#include "heddle/status.hpp"
#include "probe/finding.hpp"

namespace heddle::app::checkup {

namespace {

void add_devices(Inventory& inventory, const std::string& entry, const std::vector<Device>& devices) {
  for (const Device& device : devices) {
    const Item item{.device = device, .wanted = device.automatic || entry.find(':') != std::string::npos};
    const auto known = std::ranges::find(inventory, item.label(), &Item::label);
    if (known != inventory.end() && (known->wanted || !item.wanted)) continue;
    if (known != inventory.end()) inventory.erase(known);
    inventory.push_back(item);
  }
}

}  // namespace

Inventory take_inventory(Probe& probe, const Settings& settings, const std::string& only) {
  const std::string& setting = settings.get("provider");
  const bool automatic = setting == "auto";
  Inventory inventory;
  // One plugin at a time, so that one which crashes costs the others nothing.
  for (const std::string& entry : split(automatic ? "shm,verbs,ofi,tcp" : setting, ',')) {
    try {
      std::vector<Device> devices = probe.list(entry);
      // Asked for by its name, libfabric offers sockets too.
      if (automatic && entry == "ofi") {
        for (Device& device : devices) device.automatic &= device.rdma || device.name.empty();
      }
      add_devices(inventory, entry, devices);
    } catch (const Error& error) {
      if (error.code() == Code::invalid_setting) throw;
      const bool is_left_out = automatic && error.code() == Code::provider_unavailable;
      inventory.push_back({.device = {.provider = entry, .problem = error.what()}, .broken = !is_left_out});
    }
  }
  if (only.empty()) return inventory;
  const std::string known = device_names(inventory);
  std::erase_if(inventory, [&](const Item& item) { return item.device.name != plain(only) && !item.broken; });
  if (inventory.empty()) {
    throw Error(Code::provider_unavailable,
                fmt::format("there is no device named '{}'; with provider = {}, this host has {}", plain(only), setting,
                            known));
  }
  return inventory;
}

std::string device_names(const Inventory& inventory) {
  std::set<std::string> names;
  for (const Item& item : inventory) names.insert(item.device.name);
  names.erase("");
  return names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
}

}  // namespace heddle::app::checkup
