#include "heddle/settings.hpp"

#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/failure.hpp"
#include "config/file.hpp"
#include "config/secret.hpp"
#include "config/table.hpp"
#include "config/values.hpp"

namespace heddle {
namespace {

using namespace detail;

constexpr const char* implicit_file = "heddle.toml";
constexpr std::string_view variable_prefix = "HEDDLE_";
constexpr std::size_t max_plugin_settings = 256;

/// A file that someone else left in a shared folder is not obeyed.
void apply_implicit_file(Settings& settings, std::vector<std::string>& warnings) {
  struct stat about = {};
  if (::stat(implicit_file, &about) != 0) return;
  if (about.st_uid == ::geteuid() || about.st_uid == 0) {
    return apply_file(settings, implicit_file, FileChoice::implicit);
  }
  warnings.emplace_back("./heddle.toml is ignored because another user owns it. Name it in HEDDLE_CONFIG to use it");
}

bool belongs_elsewhere(std::string_view name) {
  return name == "HEDDLE_CONFIG" || name.starts_with("HEDDLE_SOFTNIC_") || name.starts_with("HEDDLE_TEST_");
}

std::string variable_hint(std::string_view name) {
  const std::string plain = variable_name(name.substr(variable_prefix.size()));
  return edit_distance(plain, "HEDDLE_CONFIG") <= 2 || plain.starts_with("HEDDLE_CONF")
             ? ". Did you mean HEDDLE_CONFIG?"
             : nearest_setting(plain, variable_name);
}

/// "plugin.name.some_key" for HEDDLE_PLUGIN_NAME_SOME_KEY. Empty if the variable is no plugin's own.
std::string plugin_key_of(std::string_view variable) {
  std::string key = lower(variable.substr(variable_prefix.size()));
  for (int dots = 0; dots < 2 && key.find('_') != std::string::npos; ++dots) key[key.find('_')] = '.';
  return !owner_of(key).empty() && variable_name(key) == variable ? key : "";
}

/// These follow the table's entries, sorted, so that their order says nothing of their sources.
void set_for_plugin(std::vector<Settings::Entry>& entries, Settings::Entry entry) {
  const auto first = entries.begin() + std::ssize(all_settings());
  const auto place = std::ranges::lower_bound(first, entries.end(), entry.key, {}, &Settings::Entry::key);
  if (place != entries.end() && place->key == entry.key) {
    *place = std::move(entry);
  } else if (entries.size() < all_settings().size() + max_plugin_settings) {
    entries.insert(place, std::move(entry));
  } else {
    raise(Code::invalid_setting, "{}: plugins may have at most {} settings", entry.origin, max_plugin_settings);
  }
}

void apply_environment(Settings& settings, std::vector<std::string>& warnings) {
  const auto known = all_settings();
  for (char** entry = environ; entry && *entry; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const bool has_value = text.size() > name.size() + 1;
    if (!name.starts_with(variable_prefix) || !has_value || belongs_elsewhere(name)) continue;
    const auto found = std::ranges::find(known, name, [](const Setting& each) { return variable_name(each.key); });
    if (found != known.end()) {
      settings.set(found->key, text.substr(name.size() + 1), name);
    } else if (const std::string key = plugin_key_of(name); !key.empty()) {
      settings.set(key, text.substr(name.size() + 1), name);
    } else {
      warnings.push_back(fmt::format("{} is no setting, and is ignored{}", printable(name), variable_hint(name)));
    }
  }
}

}  // namespace

Settings::Settings() try {
  for (const Setting& setting : all_settings()) {
    const std::string value = plain_value(setting, setting.initial);
    entries_.push_back({std::string(setting.key), value, "default", readable_value(setting, value)});
  }
} catch (...) {
  detail::raise_as_error();
}

Settings Settings::load(const std::filesystem::path& file) try {
  Settings settings;
  // A set-user-id program must not take plugin folders from whoever starts it.
  const bool trusts_caller = ::getauxval(AT_SECURE) == 0;
  if (!file.empty()) {
    apply_file(settings, file, FileChoice::named);
  } else if (const char* named = ::secure_getenv("HEDDLE_CONFIG"); named && *named) {
    apply_file(settings, named, FileChoice::named);
  } else if (trusts_caller) {
    apply_implicit_file(settings, settings.warnings_);
  }
  if (trusts_caller) apply_environment(settings, settings.warnings_);
  return settings;
} catch (...) {
  detail::raise_as_error();
}

Settings& Settings::set(std::string_view key, std::string_view value, std::string_view origin) try {
  if (const std::string plain = lower(trim(key)); !owner_of(plain).empty()) {
    const std::string text = checked_value({plain, Kind::text}, value, origin);
    set_for_plugin(entries_, {plain, text, std::string(origin), text});
    return *this;
  }
  const std::size_t index = setting_index(key, origin);
  Entry& entry = entries_.at(index);
  std::string plain = checked_value(all_settings()[index], value, origin);
  if (entry.key == secret_key) {
    if (!value.empty())
      check_secret_length(plain.size(), Code::invalid_setting, fmt::format("{}: {}", origin, secret_key));
    secret_ = std::exchange(plain, plain.empty() ? "" : "(hidden)");
  }
  entry.value = std::move(plain);
  entry.origin = origin;
  entry.readable = readable_value(all_settings()[index], entry.value);
  return *this;
} catch (...) {
  detail::raise_as_error();
}

const std::string& Settings::get(std::string_view key) const try {
  const std::string plain = lower(trim(key));
  if (plain == secret_key) return secret_;
  if (owner_of(plain).empty()) return entries_.at(setting_index(key, "code")).value;
  const auto found = std::ranges::find(entries_, plain, &Entry::key);
  if (found == entries_.end()) raise(Code::invalid_setting, "{} is not set, and only its plugin has a default", plain);
  return found->value;
} catch (...) {
  detail::raise_as_error();
}

}  // namespace heddle
