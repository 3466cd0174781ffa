#include "config/spelling.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "config/values.hpp"

namespace heddle::detail {
namespace {

using Marks = std::array<std::string_view, 3>;

constexpr Marks curly_double{"\u201c", "\u201d", "\u201e"};
constexpr Marks curly_single{"\u2018", "\u2019", "\u201a"};

bool starts_with_any(std::string_view text, const Marks& marks) {
  return std::ranges::any_of(marks, [&](std::string_view mark) { return text.starts_with(mark); });
}

/// Of the string that `text` starts with, both quotes included.
std::size_t quoted_length(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != text[0]) at += text[0] == '"' && text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

/// Makes quotes straight and spaces plain, and drops the comment, which may be in any encoding.
std::string plain_marks(std::string_view line) {
  std::string plain;
  char open = 0;  // the quote that a curly one has opened
  while (!line.empty()) {
    std::size_t length = 1;
    const char curly = starts_with_any(line, curly_double) ? '"' : starts_with_any(line, curly_single) ? '\'' : '\0';
    if (const char quote = curly ? curly : line[0]; open ? quote == open : curly != 0) {
      length = curly ? curly_double[0].size() : 1;
      open = open ? '\0' : quote;
      plain += quote;
    } else if (open) {
      plain += line[0];
    } else if (line[0] == '#' && (plain.empty() || plain.back() == ' ')) {
      break;
    } else if (const std::size_t space = space_length(line)) {
      length = space;
      plain += ' ';
    } else {
      if (line[0] == '"' || line[0] == '\'') length = quoted_length(line);
      plain += line.substr(0, length);
    }
    line.remove_prefix(length);
  }
  return plain;
}

/// Such as 1_000, +5 and 0o17, which only the parser reads.
bool is_toml_integer(std::string_view word) {
  const bool has_base = word.starts_with("0x") || word.starts_with("0o") || (word.starts_with("0b") && word != "0b");
  if (has_base) return word.find_first_not_of("0123456789abcdefABCDEF_", 2) == std::string_view::npos;
  return !word.starts_with('0') && word.find_first_not_of("0123456789_+") == std::string_view::npos;
}

std::string with_quotes(std::string_view word) {
  return is_toml_integer(word) ? std::string(word) : "'" + std::string(word) + "'";
}

/// Quotes the value of `key = 64 KiB`, and each of `key = [verbs, ofi]`.
std::string quote_value(const std::string& line) {
  const std::size_t equals = line.find('=');
  const std::string_view key = std::string_view(line).substr(0, equals);
  const auto is_unpaired = [&](char quote) { return std::ranges::count(key, quote) % 2 != 0; };
  if (equals == std::string::npos || is_unpaired('"') || is_unpaired('\'')) return line;
  std::string_view value = trim(std::string_view(line).substr(equals + 1));
  const bool is_list = value.starts_with('[') && value.ends_with(']');
  if (is_list) value = value.substr(1, value.size() - 2);
  if (value.find_first_of("\"'[]{}=#;\\") != std::string_view::npos) return line;
  if (!is_list) return std::string(key) + "= " + with_quotes(value);
  std::vector<std::string> items;
  for (const std::string_view item : split(value, ',')) items.push_back(with_quotes(item));
  return std::string(key) + "= [" + join(items, ", ") + "]";
}

}  // namespace

std::string strict_toml(std::string_view text) {
  std::string strict;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    strict += quote_value(plain_marks(text.substr(0, end))) + '\n';
    text.remove_prefix(end);
    // A file that was converted twice has two returns before each line feed.
    const std::size_t returns = text.substr(0, 3).find_first_not_of('\r');
    const bool has_feed = returns != std::string_view::npos && text[returns] == '\n';
    text.remove_prefix(has_feed ? returns + 1 : std::min<std::size_t>(1, text.size()));
  }
  return strict;
}

}  // namespace heddle::detail
