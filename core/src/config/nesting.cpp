#include "config/nesting.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

constexpr int max_nesting = 8;

/// Just past the string that opens at `start`, which may be of any of TOML's four kinds.
std::size_t end_of_string(std::string_view toml, std::size_t start) {
  const char quote = toml[start];
  const std::size_t quotes = toml.substr(start, 3) == std::string(3, quote) ? 3 : 1;
  std::size_t at = start + quotes;
  while (at < toml.size() && toml.substr(at, quotes) != toml.substr(start, quotes)) {
    at += quote == '"' && toml[at] == '\\' ? 2 : 1;
  }
  // A string in three quotes may itself end with one or two.
  return quotes == 1 ? at + 1 : std::min(toml.find_first_not_of(quote, at), at + quotes + 2);
}

}  // namespace

void check_nesting(std::string_view toml, const std::string& file) {
  int dots = 0;
  int brackets = 0;
  for (std::size_t at = 0; at < toml.size();) {
    const char mark = toml[at];
    if (mark == '.') ++dots;
    if (mark == '=' || mark == ',' || mark == '\n') dots = 0;
    if (mark == '[' || mark == '{') ++brackets;
    if (mark == ']' || mark == '}') --brackets;
    if (dots >= max_nesting || brackets > max_nesting) {
      raise(Code::invalid_setting, "{}:{}: {} more than {} levels deep, which no setting is", file,
            1 + std::ranges::count(toml.substr(0, at), '\n'), mark == '.' ? "a key is" : "lists or tables are",
            max_nesting);
    }
    at = mark == '"' || mark == '\'' ? end_of_string(toml, at) : mark == '#' ? toml.find('\n', at) : at + 1;
  }
}

}  // namespace heddle::detail
