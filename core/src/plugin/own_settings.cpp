#include "plugin/own_settings.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "base/failure.hpp"
#include "config/values.hpp"
#include "plugin/extension.hpp"
#include "plugin/loader.hpp"

namespace heddle::detail {
namespace {

/// By heddle_value_kind.
constexpr std::array declared_kinds{Kind::text, Kind::choice, Kind::boolean, Kind::count, Kind::size, Kind::time};

Setting setting_from(const heddle_own_setting& declared, const std::string& plugin) {
  const std::string_view key = or_empty(declared.key);
  if (owner_of(key).empty() || declared.kind >= declared_kinds.size()) {
    raise(Code::provider_unavailable,
          "the plugin {} declares \"{}\", which is not of the form plugin.NAME.KEY, or has an unknown kind", plugin,
          printable(key));
  }
  return {
      key,          declared_kinds[declared.kind], or_empty(declared.initial), or_empty(declared.words), declared.least,
      declared.most};
}

}  // namespace

void OwnSettings::adopt(const std::string& name, const heddle_provider& plugin) {
  const auto table = extension_of<heddle_own_settings>(plugin, HEDDLE_OWN_SETTINGS);
  const auto& entries = settings_.entries();
  std::vector<std::string> keys;
  for (const heddle_own_setting& declared : std::span(table.list, table.list ? table.count : 0)) {
    const Setting setting = setting_from(declared, name);
    std::string& value = values_[keys.emplace_back(setting.key)];
    value = checked_value(setting, setting.initial, "the default of the plugin " + name);
    if (const auto given = std::ranges::find(entries, setting.key, &Settings::Entry::key); given != entries.end()) {
      value = checked_value(setting, given->value, given->origin);
    }
  }
  for (const Settings::Entry& entry : entries) {
    if (owner_of(entry.key) != name || std::ranges::count(keys, entry.key) != 0) continue;
    raise(Code::invalid_setting, "{}: unknown setting \"{}\". The plugin {} has {}", entry.origin, entry.key, name,
          keys.empty() ? "none" : join(keys, ", "));
  }
}

const char* OwnSettings::find(std::string_view key) const noexcept {
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : found->second.c_str();
}

std::vector<std::string> OwnSettings::strays(const std::vector<std::string>& folders) const {
  std::vector<std::string> warnings;
  for (const Settings::Entry& entry : settings_.entries()) {
    const std::string name(owner_of(entry.key));
    try {
      if (!name.empty() && !find(entry.key)) find_plugin(name, folders);
    } catch (const Error&) {
      warnings.push_back(
          fmt::format("{}: {} is ignored, since no heddle-{}.so is found", entry.origin, entry.key, name));
    }
  }
  return warnings;
}

}  // namespace heddle::detail
