// What must be known of a TOML text before the parser sees it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace heddle::detail {

/// The offset just past the `=` of each `key = value` line, so none within a string, list, inline table or comment.
/// Throws `Error`, naming the file and the line, if the text nests too deep or has too many keys. The parser recurses
/// for each part of a key, and searches a list of all tables for each, and sets no limit on either.
std::vector<std::size_t> value_offsets(std::string_view toml, const std::string& file);

}  // namespace heddle::detail
