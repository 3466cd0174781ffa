#include "cli/values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "common/text.hpp"
#include "heddle/settings.hpp"

namespace heddle::app {

std::uint64_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most) {
  std::uint64_t count = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), count);
  if (problem != std::errc{} || end != text.end() || count < least || count > most) {
    throw_usage(fmt::format("expected a whole number from {} to {}", least, most));
  }
  return count;
}

double parse_seconds(const std::string& text) {
  constexpr double least = 0.001;
  constexpr double most = 1e6;
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  const bool in_range = seconds >= least && seconds <= most;  // false for "nan"
  if (*end != '\0' || !in_range) throw_usage(fmt::format("expected a number of seconds from {} to {}", least, most));
  return seconds;
}

std::uint16_t parse_port(std::string_view text) { return static_cast<std::uint16_t>(parse_count(text, 0, UINT16_MAX)); }

std::vector<std::uint64_t> parse_sizes(std::string_view text) {
  std::vector<std::uint64_t> sizes;
  for (const std::string& part : split(text, ',')) sizes.push_back(parse_size(part));
  return sizes;
}

Op parse_op(std::string_view text) {
  if (const std::optional<Op> op = find_op(text)) return *op;
  if (text == "atomic") throw_usage("this command cannot measure atomics yet. Use send, put or get");
  if (text == "am") throw_usage("this command cannot measure active messages yet. Use send, put or get");
  throw_usage("expected send, put or get");
}

Buffers parse_buffers(std::string_view text) {
  if (const std::optional<Buffers> buffers = find_buffers(text)) return *buffers;
  throw_usage("expected reuse, fresh, pool or shared");
}

Address parse_address(std::string_view text) {
  Address address;
  const bool bracketed = text.starts_with('[');
  if (bracketed ? !text.ends_with(']') : std::count(text.begin(), text.end(), ':') == 1) {
    const std::size_t colon = text.rfind(':');
    if (colon != std::string_view::npos) address.port = parse_port(text.substr(colon + 1));
    text = text.substr(0, colon);
  }
  if (bracketed && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (text.empty() || text.find_first_of("[] ") != std::string_view::npos) {
    throw_usage("expected a host name or an address");
  }
  address.host = text;
  return address;
}

}  // namespace heddle::app
