// From the text of a settings file to its keys and values.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace heddle::detail {

struct Assignment {
  std::string key;  ///< With its section's name, in lower case.
  std::uint32_t line;
  std::string value;  ///< A list is joined as its setting would be written in one string.
};

/// In the order of the text. Each key is a setting's, and comes once. Throws `Error` with the file and line of a fault.
std::vector<Assignment> parse_assignments(std::string_view text, const std::string& file);

}  // namespace heddle::detail
