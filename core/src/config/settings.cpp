#include "heddle/settings.hpp"

#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/failure.hpp"
#include "config/file.hpp"
#include "config/table.hpp"
#include "config/values.hpp"

namespace heddle {
namespace {

using namespace detail;

constexpr const char* implicit_file = "heddle.toml";

std::vector<std::string> all_names(std::string (*name_of)(std::string_view)) {
  std::vector<std::string> names;
  for (const Setting& setting : all_settings()) names.push_back(name_of(setting.key));
  return names;
}

std::size_t index_of(std::string_view key, std::string_view origin) {
  const auto table = all_settings();
  const std::string plain = lower(trim(key));
  const auto found = std::ranges::find(table, plain, &Setting::key);
  if (found == table.end()) {
    raise(Code::invalid_setting, "{}: unknown setting \"{}\"{}", origin, printable(key),
          suggestion(plain, all_names(lower)));
  }
  return static_cast<std::size_t>(found - table.begin());
}

/// The settings can name code to load, so a file that someone else left in a shared folder is not obeyed.
void apply_implicit_file(Settings& settings, std::vector<std::string>& warnings) {
  struct stat about = {};
  if (::stat(implicit_file, &about) != 0) return;
  if (about.st_uid == ::geteuid() || about.st_uid == 0) return apply_file(settings, implicit_file);
  warnings.emplace_back("./heddle.toml is ignored because another user owns it. Name it in HEDDLE_CONFIG to use it");
}

bool belongs_elsewhere(std::string_view name) {
  return name == "HEDDLE_CONFIG" || name.starts_with("HEDDLE_SOFTNIC_") || name.starts_with("HEDDLE_TEST_");
}

void apply_environment(Settings& settings, std::vector<std::string>& warnings) {
  const std::vector<std::string> names = all_names(variable_name);
  for (char** entry = environ; entry && *entry; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const bool has_value = text.size() > name.size() + 1;
    if (!name.starts_with("HEDDLE_") || !has_value || belongs_elsewhere(name)) continue;
    if (const auto found = std::ranges::find(names, name); found != names.end()) {
      settings.set(all_settings()[found - names.begin()].key, text.substr(name.size() + 1), name);
    } else {
      warnings.push_back(fmt::format("{} is no setting, and is ignored{}", printable(name), suggestion(name, names)));
    }
  }
}

}  // namespace

Settings::Settings() {
  for (const Setting& setting : all_settings()) {
    entries_.push_back({std::string(setting.key), plain_value(setting, setting.initial), "default"});
  }
}

Settings Settings::load(const std::filesystem::path& file) {
  Settings settings;
  // A set-user-id program must not take plugin folders from whoever starts it.
  const bool trusts_caller = ::getauxval(AT_SECURE) == 0;
  if (!file.empty()) {
    apply_file(settings, file);
  } else if (const char* named = ::secure_getenv("HEDDLE_CONFIG"); named && *named) {
    apply_file(settings, named);
  } else if (trusts_caller) {
    apply_implicit_file(settings, settings.warnings_);
  }
  if (trusts_caller) apply_environment(settings, settings.warnings_);
  return settings;
}

Settings& Settings::set(std::string_view key, std::string_view value, std::string_view origin) {
  const std::size_t index = index_of(key, origin);
  Entry& entry = entries_.at(index);
  try {
    entry.value = plain_value(all_settings()[index], value);
  } catch (const Error& error) {
    raise(Code::invalid_setting, "{}: {} cannot be \"{}\": {}", origin, entry.key, printable(value), error.what());
  }
  entry.origin = origin;
  return *this;
}

const std::string& Settings::get(std::string_view key) const { return entries_.at(index_of(key, "code")).value; }

}  // namespace heddle
