#include "output/csv.hpp"

#include <string_view>

#include "common/text.hpp"

namespace heddle::app {

namespace {

bool looks_like_formula(std::string_view cell) {
  const std::size_t first = cell.find_first_not_of(" \n");
  const bool is_number = cell.starts_with('-') && cell.find_first_not_of("0123456789.", 1) == std::string_view::npos;
  return first != std::string_view::npos && std::string_view("=+-@").find(cell[first]) != std::string_view::npos &&
         !is_number;
}

std::string csv_cell(std::string_view raw) {
  std::string text = printable(raw);
  if (looks_like_formula(text)) text.insert(0, 1, '\'');
  // Some spreadsheets split at semicolons.
  if (text.find_first_of(",;\"\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace

std::string csv_line(const std::vector<std::string>& cells) {
  std::string line;
  for (const std::string& cell : cells) line.append(&cell == cells.data() ? "" : ",").append(csv_cell(cell));
  return line + '\n';
}

}  // namespace heddle::app
