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

void try_device(Probe& probe, const Device& device, Chart& chart) {
  const std::size_t failed_before = chart.count(Verdict::failed);
  bool has_spoken = false;
  probe.examine(device, [&](const Finding& finding) {
    has_spoken = true;
    chart.add(finding);
  });
  if (chart.count(Verdict::failed) != failed_before || detail_of(device, "reach") == "peers") return;
  if (device.problem.empty()) return probe.transfer(device, chart.adder());
  if (!has_spoken) chart.add({Verdict::note, "open", "not tried: " + device.problem, "Use another device or setting"});
}

/// With such a setting, all of the plugin's devices are merely passed over.
void check_device_setting(const std::string& plugin, const Settings& settings, Inventory inventory, Chart& chart) {
  const std::string wanted = plain(settings.get(plugin + ".device"));
  std::erase_if(inventory,
                [&](const Item& item) { return split(item.device.provider, ':').front() != plugin || item.broken; });
  const auto is_wanted = [&](const Item& item) { return item.device.name == wanted; };
  if (wanted.empty() || inventory.empty() || std::ranges::any_of(inventory, is_wanted)) return;
  chart.turn_to(plugin, {.provider = plugin});
  chart.add({Verdict::failed, "settings",
             fmt::format("{}.device is {}, but the devices are {}", plugin, wanted, device_names(inventory)),
             "Name one of them in whole, or none"});
}

/// A host without a card is normal, even when only cards were asked about.
void check_any_provider(const Inventory& inventory, Chart& chart) {
  const auto is_usable = [](const Item& item) {
    return item.wanted && !item.device.name.empty() && item.device.problem.empty();
  };
  const auto needs_card = [](const Item& item) { return item.device.provider.ends_with("verbs"); };
  if (chart.count(Verdict::failed) != 0 || std::ranges::any_of(inventory, is_usable) ||
      std::ranges::all_of(inventory, needs_card))
    return;
  chart.turn_to("this host");
  chart.add({Verdict::failed, "providers", "no provider works with these settings",
             "Check the provider setting against `heddle info -P auto`"});
}

}  // namespace

void check_devices(Probe& probe, const Settings& settings, const Inventory& inventory, Chart& chart) {
  std::set<std::string> unwanted;
  for (const Item& item : inventory) {
    const Device& device = item.device;
    chart.turn_to(item.label(), device);
    if (item.broken) {
      chart.add(lost_provider(device.problem));
    } else if (device.name.empty()) {
      chart.add(absent_provider(device, settings));
    } else if (!item.wanted) {
      chart.turn_to(device.provider, {.provider = device.provider});
      if (!device.problem.empty() || !unwanted.insert(device.provider).second) continue;
      chart.add(
          {Verdict::note, "open", "not tried: auto never chooses it", "Name it to try it: -P " + device.provider});
    } else if (interface_of(device) == Interface::outer) {
      chart.add({Verdict::note, "open", "not tried: this check sends only over loopback",
                 "Check this interface against a server, with `heddle doctor HOST`"});
    } else {
      try {
        try_device(probe, device, chart);
      } catch (const Error& error) {
        chart.add(lost_provider(error.what()));
      }
    }
  }
  for (const char* plugin : {"verbs", "ofi"}) check_device_setting(plugin, settings, inventory, chart);
  check_any_provider(inventory, chart);
}

}  // namespace heddle::app::checkup
