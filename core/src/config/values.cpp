#include "config/values.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <numeric>
#include <optional>
#include <utility>

#include "base/failure.hpp"
#include "config/lookalikes.hpp"
#include "heddle/settings.hpp"

namespace heddle::detail {
namespace {

struct Unit {
  std::string_view names;
  std::uint64_t scale;
};

constexpr auto count_units = std::to_array<Unit>({{"|", 1}});
constexpr auto size_units = std::to_array<Unit>(
    {{"|b|bytes", 1}, {"k|kb|kib", 1 << 10}, {"m|mb|mib", 1 << 20}, {"g|gb|gib", 1 << 30}, {"t|tb|tib", 1ULL << 40}});
constexpr auto time_units = std::to_array<Unit>({{"ns", 1},
                                                 {"us|\u00b5s|\u03bcs", 1'000},
                                                 {"ms", 1'000'000},
                                                 {"s|sec", 1'000'000'000},
                                                 {"min", 60'000'000'000},
                                                 {"h", 3'600'000'000'000}});

constexpr std::string_view spaces = " \t\r\n";
// Each provider is asked for its devices, and each folder is searched for each plugin.
constexpr std::ptrdiff_t max_list_items = 256;

bool is_one_of(std::string_view word, std::string_view words) {
  const auto pieces = split(words, '|');
  return std::ranges::find(pieces, word) != pieces.end();
}

std::optional<std::uint64_t> whole_number(std::string_view digits, int base) {
  std::uint64_t number = 0;
  const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  if (error != std::errc{} || stop != digits.data() + digits.size()) return std::nullopt;
  return number;
}

/// Reads "1.5 MiB" in integers, so that the result is exact or there is none.
std::optional<std::uint64_t> scaled_number(std::string_view text, std::span<const Unit> units) {
  const std::string word = lower(trim(text));
  if (word.starts_with("0x") && is_one_of("", units.front().names))
    return whole_number(std::string_view(word).substr(2), 16);
  const std::size_t end = std::min(word.find_first_not_of("0123456789."), word.size());
  std::string digits = word.substr(0, end);
  std::uint64_t divisor = 1;
  if (const std::size_t point = digits.find('.'); point != std::string::npos) {
    // Bare "1.000" may well mean a thousand.
    if (end == word.size() || digits.size() - point > 10) return std::nullopt;
    digits.erase(point, 1);
    for (std::size_t i = point; i < digits.size(); ++i) divisor *= 10;
  }
  const auto parsed = whole_number(digits, 10);
  if (!parsed) return std::nullopt;
  std::uint64_t number = *parsed;

  const std::string_view name = trim(std::string_view(word).substr(end));
  if (number == 0 && name.empty()) return 0;
  const auto unit = std::ranges::find_if(units, [&](const Unit& each) { return is_one_of(name, each.names); });
  if (unit == units.end() || __builtin_mul_overflow(number, unit->scale, &number) || number % divisor != 0) {
    return std::nullopt;
  }
  return number / divisor;
}

std::string plain_number(const Setting& setting, std::string_view text, std::span<const Unit> units,
                         std::string_view what, std::string (*show)(std::uint64_t)) {
  const auto number = scaled_number(text, units);
  if (!number || *number < setting.least || *number > setting.most) {
    raise(Code::invalid_setting, "expected {} from {} to {}{}{}", what, show(setting.least), show(setting.most),
          setting.words.empty() ? "" : ", or ", setting.words);
  }
  return std::to_string(*number);
}

void check_list_length(std::string_view list, char separator) {
  if (std::ranges::count(list, separator) >= max_list_items) {
    raise(Code::invalid_setting, "expected a list of at most {} items", max_list_items);
  }
}

bool is_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
}

std::string plain_providers(std::string_view text) {
  check_list_length(text, ',');
  std::vector<std::string> names;
  for (const std::string_view name : split(text, ',')) {
    const std::size_t colon = name.find(':');
    if (!is_name(name.substr(0, colon)) || (colon != std::string_view::npos && !is_name(name.substr(colon + 1)))) {
      names.clear();
      break;
    }
    names.push_back(lower(name));
  }
  if (names.empty() || (names.size() > 1 && std::ranges::count(names, "auto") != 0)) {
    raise(Code::invalid_setting, "expected auto, a provider such as verbs or ofi:tcp, or a list such as verbs,ofi:tcp");
  }
  return join(names, ",");
}

std::optional<bool> truth_of(std::string_view word) {
  if (is_one_of(word, "true|yes|on|1")) return true;
  if (is_one_of(word, "false|no|off|0")) return false;
  return std::nullopt;
}

/// Takes "yes" for on, and "4K" for 4096.
std::string plain_choice(const Setting& setting, std::string_view word) {
  const auto truth = truth_of(word);
  std::string choice = std::to_string(scaled_number(word, size_units).value_or(0));
  // A level of 0 could mean the most as well as the least.
  if (truth && (word != "0" || is_one_of("on", setting.words))) choice = *truth ? "on" : "off";
  if (!is_one_of(choice, setting.words)) raise(Code::invalid_setting, "expected one of {}", setting.words);
  return choice;
}

/// As it is, but plugins read it as a C string.
std::string plain_text(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) raise(Code::invalid_setting, "expected text with no zero byte");
  return std::string(text);
}

/// Empty for no choice.
std::string plain_device(std::string_view name) {
  const auto is_space_or_control = [](unsigned char c) { return c <= ' ' || c == 0x7f; };
  if (std::ranges::any_of(name, is_space_or_control) || !first_lookalike(name).empty()) {
    raise(Code::invalid_setting,
          "expected auto, or a device's name with no space or control character. In a file, a comment starts with #");
  }
  return lower(name) == "auto" ? "" : std::string(name);
}

std::string plain_interfaces(std::string_view text) {
  constexpr std::size_t most = 8;
  check_list_length(text, ',');
  std::vector<std::string> names;
  for (const std::string_view name : split(text, ',')) {
    const bool is_name = std::ranges::all_of(name, [](unsigned char c) { return c > ' ' && c < 0x7f && c != '/'; });
    if (name.empty() || name.size() > 64 || !is_name)
      raise(Code::invalid_setting, "expected interfaces or addresses with commas between, such as eth1,eth2");
    if (std::ranges::count(names, name) != 0) raise(Code::invalid_setting, "it names {} twice", name);
    if (names.size() == most) raise(Code::invalid_setting, "expected {} interfaces at most", most);
    names.emplace_back(name);
  }
  return join(names, ",");
}

}  // namespace

std::string plain_value(const Setting& setting, std::string_view text) {
  std::string word = lower(trim(text));
  if (setting.kind != Kind::text && is_one_of(word, setting.words)) return word;
  switch (setting.kind) {
    case Kind::text: return plain_text(text);
    case Kind::secret: return std::string(trim(text));
    case Kind::folders: check_list_length(text, ':'); return plain_text(text);
    case Kind::device: return plain_device(trim(text));
    case Kind::plugin:
      if (is_name(word)) return word;
      raise(Code::invalid_setting, "expected the name of a plugin, such as {}", setting.initial);
    case Kind::providers: return plain_providers(word);
    case Kind::interfaces: return plain_interfaces(text);
    case Kind::choice: return plain_choice(setting, word);
    case Kind::boolean:
      if (const auto truth = truth_of(word)) return *truth ? "true" : "false";
      raise(Code::invalid_setting, "expected true or false{}{}", setting.words.empty() ? "" : ", or ", setting.words);
    case Kind::count:
      return plain_number(setting, word, count_units, "a whole number", [](auto n) { return std::to_string(n); });
    case Kind::size: return plain_number(setting, word, size_units, "a size", size_text);
    case Kind::time: break;
  }
  const auto show = [](std::uint64_t n) { return time_text(std::chrono::nanoseconds(n)); };
  return plain_number(setting, word, time_units, "a time with its unit (ns, us, ms, s, min, h),", show) + "ns";
}

std::string checked_value(const Setting& setting, std::string_view text, std::string_view origin) try {
  return plain_value(setting, text);
} catch (const Error& error) {
  const std::string_view lookalike = first_lookalike(text);
  raise(Code::invalid_setting, "{}: {} cannot be \"{}\": {}{}{}", origin, setting.key, printable(text), error.what(),
        lookalike.empty() ? "" : ". It has ", lookalike);
}

std::string readable_value(const Setting& setting, const std::string& plain) {
  if (plain == "auto") return plain;
  if (setting.kind == Kind::size) return size_text(std::stoull(plain));
  return setting.kind == Kind::time ? time_text(std::chrono::nanoseconds(std::stoll(plain))) : plain;
}

std::string_view trim(std::string_view text) noexcept {
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    pieces.push_back(trim(text.substr(start, end - start)));
    start = end + 1;
  }
  return pieces;
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
  std::string result;
  for (const std::string& piece : pieces) result.append(&piece == pieces.data() ? "" : separator).append(piece);
  return result;
}

std::size_t edit_distance(std::string_view name, std::string_view other) {
  std::vector<std::size_t> row(other.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : name.substr(0, 64)) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= other.size(); ++j) {
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c == other[j - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

const std::string& nearest(std::string_view name, std::span<const std::string> known) {
  return *std::ranges::min_element(known, {}, [&](const std::string& other) { return edit_distance(name, other); });
}

std::string suggestion(std::string_view name, std::span<const std::string> known) {
  if (known.empty()) return "";
  const std::string& best = nearest(name, known);
  return edit_distance(name, best) > std::max<std::size_t>(2, best.size() / 3) ? "" : ". Did you mean " + best + "?";
}

}  // namespace heddle::detail

std::uint64_t heddle::parse_size(std::string_view text) {
  if (const auto size = detail::scaled_number(text, detail::size_units)) return *size;
  detail::raise(Code::invalid_argument, "\"{}\" is not a size: write whole bytes, such as 65537, 64K or 1MiB",
                detail::printable(text));
}
