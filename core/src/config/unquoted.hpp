// Values without quotes, such as `copy_limit = 64 KiB`: the one thing that a settings file may have beyond TOML.
#pragma once

#include <string>
#include <string_view>

namespace heddle::detail {

/// The same lines, with quotes around each such value that the parser would refuse. Valid TOML comes back as it is, and
/// so does a line whose meaning is in doubt, for the parser to refuse. Throws as `value_offsets` does.
std::string quote_unquoted_values(std::string_view text, const std::string& file);

}  // namespace heddle::detail
