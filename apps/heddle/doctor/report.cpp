#include "doctor/report.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "compare/host.hpp"
#include "compare/json.hpp"
#include "info/document.hpp"

namespace heddle::app::checkup {

namespace {

std::string unused_name(std::string time) {
  std::erase_if(time, [](char letter) { return letter == '-' || letter == ':'; });
  std::string name = fmt::format("heddle-doctor-{}.json", time);
  std::error_code ignored;
  for (unsigned number = 2; std::filesystem::exists(name, ignored); ++number)
    name = fmt::format("heddle-doctor-{}-{}.json", time, number);
  return name;
}

/// An entry hides security.secret. Where it is kept is nobody's business either, and a third party's setting might be
/// one.
Json settings_to_share(const Settings& settings) {
  Json values = Json::object();
  for (const Settings::Entry& entry : settings.entries()) {
    const bool is_foreign = entry.key.starts_with("plugin.") && entry.key != "plugin.path";
    const bool is_private = is_foreign || (entry.key == "security.secret_file" && !entry.value.empty());
    values[entry.key] = {{"value", is_private ? "(hidden)" : entry.readable}, {"from", entry.origin}};
  }
  return values;
}

}  // namespace

BugReport::BugReport(const std::string& name)
    : started_(utc_now()), name_(name.empty() ? unused_name(started_) : name), file_(name_) {}

std::string BugReport::write(Json findings, const Settings& settings, const Inventory& inventory,
                             const std::vector<Rail>& rails) const {
  Json system = facts_object(describe_this_host(settings));
  system.erase("settings");
  findings.update({{"started", started_},
                   {"system", system},
                   {"settings", settings_to_share(settings)},
                   {"devices", devices_json(inventory)},
                   {"rails", rails_json(rails)}});
  file_.write(document(findings));
  return std::filesystem::absolute(name_);
}

}  // namespace heddle::app::checkup
