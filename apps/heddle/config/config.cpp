#include "config/config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "cli/settings_options.hpp"
#include "common/json.hpp"
#include "common/text.hpp"

namespace heddle::app {

namespace {

struct ConfigOptions {
  SettingsOptions settings;
  bool json = false;
};

/// In quotes, as TOML has it, if a cell would hide part of it.
std::string cell_for(const std::string& value) {
  const bool is_plain = !value.empty() && value.front() != ' ' && value.front() != '"' && value.back() != ' ' &&
                        std::ranges::none_of(value, [](unsigned char letter) { return letter < ' '; });
  return is_plain ? value : Json(value).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string settings_table(const Settings& settings) {
  // One long path must not push every origin off the screen.
  constexpr std::size_t widest_value = 32;
  std::size_t key_width = 0;
  std::size_t value_width = 0;
  for (const Settings::Entry& entry : settings.entries()) {
    key_width = std::max(key_width, entry.key.size());
    const std::size_t width = cell_for(entry.readable).size();
    if (width <= widest_value) value_width = std::max(value_width, width);
  }
  const auto row = [&](std::string_view key, std::string_view value, std::string_view origin) {
    return fmt::format("{:{}}  {:{}}  {}\n", key, key_width, value, value_width, origin);
  };
  std::string text = row("setting", "value", "from");
  for (const Settings::Entry& entry : settings.entries()) {
    text += row(entry.key, cell_for(entry.readable), entry.origin);
  }
  return printable(text);
}

std::string settings_document(const Settings& settings) {
  Json values = Json::object();
  for (const Settings::Entry& entry : settings.entries()) values[entry.key] = entry.value;
  return document({{"schema", schema}, {"settings", values}});
}

}  // namespace

Command config_command() {
  const auto options = std::make_shared<ConfigOptions>();
  Command command{.name = "config",
                  .summary = "Print every setting in effect, and where it came from",
                  .examples =
                      "  heddle config                        from ./heddle.toml and the HEDDLE_* variables\n"
                      "  heddle config -c node.toml           check a file\n"
                      "  heddle config -c node.toml --json    its values alone, for a script or for diff\n"
                      "  heddle config --set wait.spin=1ms    see how a value is read",
                  .options = options->settings.describe(),
                  .run = [options] {
                    const Settings settings = options->settings.load();
                    emit(options->json ? settings_document(settings) : settings_table(settings));
                    return exit_success;
                  }};
  command.options.push_back(
      {"--json", "", "The values alone, as one JSON document", [options](Text) { options->json = true; }});
  return command;
}

}  // namespace heddle::app
