#include "config/outline.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

constexpr int max_nesting = 8;
constexpr int max_parts = 4096;

/// Just past the string that opens at `start`, which may be of any of TOML's four kinds.
std::size_t end_of_string(std::string_view toml, std::size_t start) {
  const char quote = toml[start];
  const std::size_t quotes = toml.substr(start, 3) == std::string(3, quote) ? 3 : 1;
  std::size_t at = start + quotes;
  while (at < toml.size() && toml.substr(at, quotes) != toml.substr(start, quotes)) {
    if (quotes == 1 && toml[at] == '\n') return at;
    at += quote == '"' && toml[at] == '\\' ? 2 : 1;
  }
  // A string in three quotes may itself end with one or two.
  const std::size_t furthest = at + (quotes == 1 ? 1 : 5);
  return std::min(toml.substr(0, furthest).find_first_not_of(quote, at), furthest);
}

std::size_t end_of_token(std::string_view toml, std::size_t at) {
  if (toml[at] == '"' || toml[at] == '\'') return end_of_string(toml, at);
  return toml[at] == '#' ? toml.find('\n', at) : at + 1;
}

}  // namespace

std::vector<std::size_t> value_offsets(std::string_view toml, const std::string& file) {
  std::vector<std::size_t> offsets;
  int dots = 0;
  int brackets = 0;
  int parts = 0;
  bool is_in_value = false;
  for (std::size_t at = 0; at < toml.size(); at = end_of_token(toml, at)) {
    const auto refuse = [&](std::string_view before, int limit, std::string_view after) {
      raise(Code::invalid_setting, "{}:{}: {} more than {} {}", file, 1 + std::ranges::count(toml.substr(0, at), '\n'),
            before, limit, after);
    };
    const char mark = toml[at];
    if (mark == '.') ++dots;
    // Only what follows them tells a key's dots from those of a value without quotes.
    if (mark == '=' || (mark == ']' && !is_in_value)) {
      if (dots >= max_nesting) refuse("a key is", max_nesting, "levels deep, which no setting is");
      parts += 1 + dots;
    }
    if (mark == '=' || mark == ',' || mark == '\n') dots = 0;
    if (mark == ',' && brackets > 0) ++parts;
    if (parts > max_parts) refuse("the file has", max_parts, "keys, parts of keys and list items");

    if (mark == '[' || mark == '{') ++brackets;
    if (mark == ']' || mark == '}') --brackets;
    if (brackets > max_nesting) refuse("lists or tables are", max_nesting, "levels deep, which no setting is");
    if (mark == '=' && brackets == 0 && !is_in_value) {
      offsets.push_back(at + 1);
      is_in_value = true;
    }
    if (mark == '\n' && brackets == 0) is_in_value = false;
  }
  return offsets;
}

}  // namespace heddle::detail
