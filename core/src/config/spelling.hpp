// Settings files as people type and save them.
#pragma once

#include <string>
#include <string_view>

namespace heddle::detail {

/// The same lines in strict TOML. What is in straight quotes stays as it is, and so does a line whose meaning is in
/// doubt, for the parser to refuse.
std::string strict_toml(std::string_view text);

}  // namespace heddle::detail
