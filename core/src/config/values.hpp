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

/// Likewise, but the error names the key and the origin too.
std::string checked_value(const Setting& setting, std::string_view text, std::string_view origin);

/// A plain value with the largest unit that keeps it exact.
std::string readable_value(const Setting& setting, const std::string& plain);

/// Without its outer spaces, tabs and line ends. Even an empty result points into `text`.
std::string_view trim(std::string_view text) noexcept;
std::string lower(std::string_view text);
/// The trimmed pieces, empty ones too. An empty text has none.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(std::span<const std::string> pieces, std::string_view separator);

/// Looks at no more than 64 bytes of `name`.
std::size_t edit_distance(std::string_view name, std::string_view other);
/// `known` must not be empty.
const std::string& nearest(std::string_view name, std::span<const std::string> known);
/// ". Did you mean X?" for the known name nearest to `name`, or "" if none is near.
std::string suggestion(std::string_view name, std::span<const std::string> known);

}  // namespace heddle::detail
