// The one table of settings. It drives defaults, parsing, validation and the check of the manual.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace heddle::detail {

enum class Kind { text, secret, folders, device, plugin, providers, interfaces, choice, boolean, count, size, time };

struct Setting {
  std::string_view key;
  Kind kind;
  std::string_view initial;
  std::string_view words;  ///< The choices, or the words that a number may be replaced by, split by '|'.
  std::uint64_t least = 0;
  std::uint64_t most = 0;
};

std::span<const Setting> all_settings() noexcept;

inline constexpr auto bundled_plugins = std::to_array<std::string_view>({"shm", "verbs", "ofi", "tcp"});

/// NAME if the key is "plugin.NAME.KEY" in lower case and NAME can be a third party's plugin. Otherwise empty. NAME has
/// no underscore, so that a variable's name tells where it ends.
std::string_view owner_of(std::string_view key) noexcept;

/// Throws `Error` unless the key is in the table or is a plugin's own.
void check_key(std::string_view key, std::string_view origin);

/// "HEDDLE_VERBS_PATH" for "verbs.path".
std::string variable_name(std::string_view key);

/// The key's place in the table. Throws `Error` for an unknown one, with its origin and the nearest that there is.
std::size_t setting_index(std::string_view key, std::string_view origin);

/// A sentence that names the key nearest to `name`, both being spelt as `spell` does it.
std::string nearest_setting(std::string_view name, std::string (*spell)(std::string_view));

}  // namespace heddle::detail
