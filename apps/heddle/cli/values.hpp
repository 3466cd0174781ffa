/// Readers for the values of options. Each throws `Error` with what it would have taken.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "measure/plan.hpp"

namespace heddle::app {

struct Address {
  std::string host;
  std::optional<std::uint16_t> port;
};

std::uint64_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most);
double parse_seconds(const std::string& text, double least = 0.001);
std::uint16_t parse_port(std::string_view text);
std::vector<std::uint64_t> parse_sizes(std::string_view text);
Op parse_op(std::string_view text);
/// It takes perftest's names too.
Atomic parse_atomic(std::string_view text);
/// Such as "0,4-7". Each must be one that this process may use.
std::vector<int> parse_cpus(std::string_view text);
Buffers parse_buffers(std::string_view text);
/// Nothing for "both".
std::optional<Role> parse_side(std::string_view text);
/// "HOST", "HOST:PORT", an IPv6 address, or one in brackets with or without a port.
Address parse_address(std::string_view text);

}  // namespace heddle::app
