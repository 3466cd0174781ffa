// What --full adds.
#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "doctor/checks.hpp"
#include "heddle/status.hpp"
#include "probe/finding.hpp"

namespace heddle::app::checkup {

namespace {

/// The limit of rails.count.
constexpr std::size_t most_rails = 8;

/// The process that runs the provider may crash or hang.
void survive(FindingLog& log, const std::function<void()>& step) {
  if (const Status status = status_of(step); !status.ok())
    log.add({Verdict::failed, "provider", status.message(), "Look in the kernel's log (dmesg), and report it"});
}

const Device& card_of(const Rail& rail, const Inventory& inventory) {
  return std::ranges::find(inventory, "verbs " + rail.device, &Item::label)->device;
}

/// Empty if the rail can be tried on that path.
std::string reason_to_skip(const Device& card, const std::string& path, const Settings& settings) {
  if (const std::string& wanted = settings.get("verbs.path"); wanted != "auto" && wanted != path)
    return "verbs.path is " + wanted;
  if (detail_of(card, "paths").find(path) == std::string::npos) return "the device lacks this path";
  return detail_of(card, "reach") == "peers" ? "a limited member of a partition cannot reach itself" : "";
}

void try_path(Setup setup, const std::string& path, const std::vector<Rail>& ports, const Inventory& inventory,
              FindingLog& log) {
  const Settings given = setup.settings;
  const std::string label = fmt::format("verbs ({})", path);
  setup.settings.set("verbs.path", path, "--full");
  std::vector<Rail> tried;
  const std::size_t failed_before = log.count(Verdict::failed);
  Probe singly(setup);
  for (const Rail& rail : ports) {
    log.begin_section(label + " " + rail.name, {.provider = label, .name = rail.name, .emulated = rail.emulated});
    if (const std::string reason = reason_to_skip(card_of(rail, inventory), path, given); !reason.empty()) {
      log.add({Verdict::note, "connect", "not tried: " + reason, "Nothing is needed"});
      continue;
    }
    tried.push_back(rail);
    survive(log, [&] { singly.exercise({.provider = rail.provider, .name = rail.name}, log.adder()); });
  }
  if (tried.size() < 2) return;
  setup.settings.set("rails.count", std::to_string(std::min(tried.size(), most_rails)), "--full");
  log.begin_section(label + " all rails",
                    {.provider = label, .name = "all", .emulated = std::ranges::any_of(tried, &Rail::emulated)});
  // A port that cannot reach itself would be paired with the others, and on another fabric their LIDs are strangers'.
  const auto is_limited = [&](const Rail& rail) { return detail_of(card_of(rail, inventory), "reach") == "peers"; };
  if (log.count(Verdict::failed) != failed_before || std::ranges::any_of(ports, is_limited)) {
    return log.add({Verdict::note, "connect", "not tried: not every rail has worked alone", "See the findings above"});
  }
  survive(log, [&] { Probe(setup).exercise({.provider = "verbs"}, log.adder()); });
}

}  // namespace

void check_fully(const Setup& setup, const Inventory& inventory, std::vector<Rail> rails, FindingLog& log) {
  std::erase_if(rails, [](const Rail& rail) { return rail.provider != "verbs"; });
  if (rails.empty()) {
    log.begin_section("the full check");
    return log.add({Verdict::note, "cards",
                    "there is no RDMA card that verbs can use with these settings, so no assumption was checked and no "
                    "rail was tried",
                    "If this host has one, see the findings above, and the provider setting"});
  }
  Probe probe(setup);
  for (const auto& [device, wanted, broken] : inventory) {
    if (device.provider != "verbs" || std::ranges::count(rails, device.name, &Rail::device) == 0) continue;
    log.begin_section("assumed of " + device.name, device);
    survive(log, [&, &card = device] { probe.check_assumptions(card, log.adder()); });
  }
  for (const char* path : {"mlx5", "generic"}) try_path(setup, path, rails, inventory, log);
}

}  // namespace heddle::app::checkup
