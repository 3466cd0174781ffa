#pragma once

#include <string>
#include <string_view>

namespace heddle::detail {

/// Throws `Error`, naming the file and the line, if a key has too many parts or brackets lie too deep. The parser
/// recurses once for each, and sets no limit on a key, so this must see the text first.
void check_nesting(std::string_view toml, const std::string& file);

}  // namespace heddle::detail
