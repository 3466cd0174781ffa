// Reading values as people write them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/table.hpp"

namespace heddle::detail {

/// The plain form of a setting's value. Throws `Error` saying what was expected.
std::string plain_value(const Setting& setting, std::string_view text);

std::string_view trim(std::string_view text) noexcept;
std::string lower(std::string_view text);
/// The trimmed pieces, empty ones too. An empty text has none.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(std::span<const std::string> pieces, std::string_view separator);

/// ". Did you mean X?" for the known name nearest to `name`, or "" if none is near.
std::string suggestion(std::string_view name, std::span<const std::string> known);

}  // namespace heddle::detail
