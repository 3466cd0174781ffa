#include "cli/values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "common/text.hpp"
#include "heddle/settings.hpp"
#include "process/cpus.hpp"

namespace heddle::app {

std::uint64_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most) {
  std::uint64_t count = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), count);
  if (problem != std::errc{} || end != text.end() || count < least || count > most) {
    throw_usage(fmt::format("expected a whole number from {} to {}", least, most));
  }
  return count;
}

double parse_seconds(const std::string& text, double least) {
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  const bool in_range = seconds >= least && seconds <= max_seconds;  // false for "nan"
  if (text.empty() || *end != '\0' || !in_range)
    throw_usage(fmt::format("expected a number of seconds from {} to {}", least, max_seconds));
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
  throw_usage("expected send, put, get, atomic, am or call");
}

Atomic parse_atomic(std::string_view text) {
  if (text == "FETCH_AND_ADD") return Atomic::fetch_add;
  if (text == "CMP_AND_SWAP") return Atomic::compare_swap;
  if (const std::optional<Atomic> atomic = find_atomic(text)) return *atomic;
  throw_usage("expected fetch_add, compare_swap or swap");
}

std::vector<int> parse_cpus(std::string_view text) {
  constexpr std::uint64_t highest = 65535;
  const std::vector<int> allowed = allowed_cpus();
  std::vector<int> cpus;
  for (const std::string& part : split(text, ',')) {
    const std::size_t dash = part.find('-');
    const std::uint64_t first = parse_count(part.substr(0, dash), 0, highest);
    const std::uint64_t last = dash == std::string::npos ? first : parse_count(part.substr(dash + 1), first, highest);
    for (std::uint64_t cpu = first; cpu <= last; ++cpu) {
      if (std::ranges::find(allowed, cpus.emplace_back(static_cast<int>(cpu))) == allowed.end()) {
        throw_usage(fmt::format("this process may not use CPU {}. See `taskset -cp $$`", cpu));
      }
    }
  }
  return cpus;
}

Buffers parse_buffers(std::string_view text) {
  if (const std::optional<Buffers> buffers = find_buffers(text)) return *buffers;
  throw_usage("expected reuse, fresh, pool, shared or device");
}

std::optional<Role> parse_side(std::string_view text) {
  const std::optional<Role> role = find_role(text);
  if (!role && text != "both") throw_usage("expected both, client or server");
  return role;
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
