#include "config/unquoted.hpp"

#include <algorithm>
#include <vector>

#include "config/lookalikes.hpp"
#include "config/outline.hpp"
#include "config/toml.hpp"
#include "config/values.hpp"

namespace heddle::detail {
namespace {

bool is_toml_value(std::string_view word) try {
  // TOML has nothing but ASCII outside quotes, and there toml++ 3.3 has undefined behaviour for much else.
  return std::ranges::all_of(word, [](unsigned char c) { return c < 0x80; }) &&
         !toml::parse("key = " + std::string(word)).empty();
} catch (const toml::parse_error&) {
  return false;
}

/// An empty word stays so: it is a missing value, or follows a list's last comma.
std::string as_toml_value(std::string_view word) {
  if (word.empty() || is_toml_value(word)) return std::string(word);
  std::string quoted = "'" + std::string(word) + "'";
  std::ranges::replace(quoted, '\t', ' ');
  return quoted;
}

/// `value` is all that its line has between the `=` and any comment.
std::string with_quotes(std::string_view value) {
  const bool is_list = value.starts_with('[') && value.ends_with(']');
  const std::string_view words = is_list ? value.substr(1, value.size() - 2) : value;
  if (words.find_first_of("\"'[]{}=;\\") != std::string_view::npos || !first_lookalike(words).empty()) {
    return std::string(value);
  }
  if (!is_list) return as_toml_value(value);
  std::string list = "[";
  std::size_t done = 0;
  for (const std::string_view item : split(words, ',')) {
    const auto start = static_cast<std::size_t>(item.data() - words.data());
    list.append(words.substr(done, start - done)).append(as_toml_value(item));
    done = start + item.size();
  }
  return list.append(words.substr(done)) + "]";
}

}  // namespace

std::string quote_unquoted_values(std::string_view text, const std::string& file) {
  std::string toml;
  std::size_t done = 0;
  for (const std::size_t offset : value_offsets(text, file)) {
    const std::string_view rest = text.substr(offset);
    const std::string_view uncommented = rest.substr(0, rest.find_first_of("#\n"));
    // The # of /opt/c#/lib may not be meant for a comment.
    const bool has_comment = rest.substr(uncommented.size()).starts_with('#');
    if (has_comment && !uncommented.ends_with(' ') && !uncommented.ends_with('\t')) continue;
    const std::string_view value = trim(uncommented);
    const auto start = static_cast<std::size_t>(value.data() - text.data());
    toml.append(text.substr(done, start - done)).append(with_quotes(value));
    done = start + value.size();
  }
  return toml.append(text.substr(done));
}

}  // namespace heddle::detail
