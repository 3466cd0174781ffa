#include "cli/settings_options.hpp"

#include "common/text.hpp"

namespace heddle::app {

std::vector<Option> SettingsOptions::describe() {
  const auto assign = [this](Text text) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos) throw_usage("expected KEY=VALUE");
    assignments.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  };
  const auto name_file = [this](Text text) {
    if (text.empty()) throw_usage("expected a file");
    file = text;
  };
  return {
      {"-P,--provider", "NAME", "auto, shm, verbs, tcp, ofi, ofi:NAME, or a list",
       [this](Text text) { provider = text; }},
      {"-c,--config", "FILE", "Read settings from FILE, not ./heddle.toml", name_file},
      {"--set", "KEY=VALUE", "Change a setting, such as security.secret_file; may be repeated", assign},
  };
}

Settings SettingsOptions::load() const {
  const Settings loaded = Settings::load(file);
  for (const std::string& warning : loaded.warnings()) note("warning: " + warning);
  // A copy without the warnings, which each side's context would log again.
  Settings result;
  for (const Settings::Entry& entry : loaded.entries()) {
    if (entry.origin != "default") result.set(entry.key, loaded.get(entry.key), entry.origin);
  }
  for (const auto& [key, value] : assignments) result.set(key, value, "--set");
  if (provider) result.set("provider", *provider, "--provider");
  return result;
}

}  // namespace heddle::app
