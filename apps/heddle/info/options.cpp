#include "info/options.hpp"

#include "cli/values.hpp"
#include "common/text.hpp"

namespace heddle::app::checkup {

std::vector<Option> CheckOptions::describe() {
  const auto name_device = [this](Text text) {
    if (text.empty()) throw_usage("expected a device's name");
    device = text;
  };
  std::vector<Option> options = settings.describe();
  options.push_back({"-d,--device", "NAME", "Only the device of that name", name_device});
  options.push_back({"--timeout", "SECONDS", "Give up on a step after this long (20)",
                     [this](Text text) { timeout = parse_seconds(text); }});
  options.push_back({"--json", "", "Print one JSON document", [this](Text) { json = true; }});
  return options;
}

Setup CheckOptions::setup() const {
  Setup result{.settings = settings.load()};
  if (!device.empty()) result.settings.set("verbs.device", device, "-d").set("ofi.device", device, "-d");
  if (timeout) result.timeout = *timeout;
  return result;
}

}  // namespace heddle::app::checkup
