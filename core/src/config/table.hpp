// The one table of settings. It drives defaults, parsing, validation and the check of the manual.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace heddle::detail {

enum class Kind { text, providers, choice, boolean, count, size, time };

struct Setting {
  std::string_view key;
  Kind kind;
  std::string_view initial;
  std::string_view words;  ///< The choices, or the words that a number may be replaced by, split by '|'.
  std::uint64_t least = 0;
  std::uint64_t most = 0;
};

std::span<const Setting> all_settings() noexcept;

/// "HEDDLE_VERBS_PATH" for "verbs.path".
std::string variable_name(std::string_view key);

}  // namespace heddle::detail
