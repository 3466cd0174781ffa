#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/text.hpp"
#include "doctor/checks.hpp"
#include "heddle/status.hpp"
#include "info/system.hpp"
#include "probe/finding.hpp"

namespace heddle::app::checkup {

namespace {

Finding lost_provider(std::string cause) {
  return {Verdict::failed, "provider", std::move(cause),
          "Check that the plugin and its libraries belong together, or leave it out of the provider setting"};
}

/// A provider with no device. That is normal, unless it was asked for by name.
Finding absent_provider(const Device& device, const Settings& settings) {
  if (settings.get("provider") != "auto") {
    return {Verdict::warning, "devices", device.problem, "Set provider to auto, or add one that this host has"};
  }
  return {Verdict::note, "devices", device.problem, "Nothing is needed, unless this host should have one: see lspci"};
}

void try_device(Probe& probe, const Device& device, FindingLog& log) {
  const std::size_t failed_before = log.count(Verdict::failed);
  bool has_spoken = false;
  probe.examine(device, [&](const Finding& finding) {
    has_spoken = true;
    log.add(finding);
  });
  if (log.count(Verdict::failed) != failed_before || detail_of(device, "reach") == "peers") return;
  if (device.problem.empty()) return probe.transfer(device, log.adder());
  if (!has_spoken) log.add({Verdict::note, "open", "not tried: " + device.problem, "Use another device or setting"});
}

/// With such a setting, all of the plugin's devices are merely passed over.
void check_device_setting(const std::string& plugin, const Settings& settings, Inventory inventory, FindingLog& log) {
  const std::string wanted = plain(settings.get(plugin + ".device"));
  std::erase_if(inventory,
                [&](const Item& item) { return split(item.device.provider, ':').front() != plugin || item.broken; });
  const auto is_wanted = [&](const Item& item) { return item.device.name == wanted; };
  if (wanted.empty() || inventory.empty() || std::ranges::any_of(inventory, is_wanted)) return;
  log.begin_section(plugin, {.provider = plugin});
  log.add({Verdict::failed, "settings",
           fmt::format("{}.device is {}, but the devices are {}", plugin, wanted, device_names(inventory)),
           "Name one of them in whole, or none"});
}

/// A host without a card is normal, even when only cards were asked about.
void check_any_provider(const Inventory& inventory, FindingLog& log) {
  const auto is_usable = [](const Item& item) {
    return item.wanted && !item.device.name.empty() && item.device.problem.empty();
  };
  const auto needs_card = [](const Item& item) { return item.device.provider.ends_with("verbs"); };
  if (log.count(Verdict::failed) != 0 || std::ranges::any_of(inventory, is_usable) ||
      std::ranges::all_of(inventory, needs_card))
    return;
  log.begin_section("this host");
  log.add({Verdict::failed, "providers", "no provider works with these settings",
           "Check the provider setting against `heddle info -P auto`"});
}

}  // namespace

void check_devices(Probe& probe, const Settings& settings, const Inventory& inventory, FindingLog& log) {
  std::set<std::string> unwanted;
  for (const Item& item : inventory) {
    const Device& device = item.device;
    log.begin_section(item.label(), device);
    if (item.broken) {
      log.add(lost_provider(device.problem));
    } else if (device.name.empty()) {
      log.add(absent_provider(device, settings));
    } else if (!item.wanted) {
      log.begin_section(device.provider, {.provider = device.provider});
      if (!device.problem.empty() || !unwanted.insert(device.provider).second) continue;
      log.add(
          {Verdict::note, "open", "not tried: auto does not choose it", "Name it to try it: -P " + device.provider});
    } else if (interface_of(device) == Interface::outer) {
      log.add({Verdict::note, "open", "not tried: this check sends only over loopback",
               "Check this interface against a server, with `heddle doctor HOST`"});
    } else {
      try {
        try_device(probe, device, log);
      } catch (const Error& error) {
        log.add(lost_provider(error.what()));
      }
    }
  }
  for (const char* plugin : {"verbs", "ofi"}) check_device_setting(plugin, settings, inventory, log);
  check_any_provider(inventory, log);
}

}  // namespace heddle::app::checkup
