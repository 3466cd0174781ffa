#include <linux/if_ether.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "base/failure.hpp"
#include "packet/rule_spec.hpp"

namespace heddle::detail {
namespace {

bool strays(const heddle_masked_mac& field) {
  return !std::ranges::equal(field.value, field.mask, [](auto value, auto mask) { return (value & ~mask) == 0; });
}
bool strays(const auto& field) { return (field.value & ~field.mask) != 0; }

bool is_exactly(const auto& field, unsigned value) {
  return field.value == value && field.mask == static_cast<decltype(field.mask)>(~0U);
}

bool has_fields(const heddle_rule_spec& spec) {
  const heddle_rule_spec bare{.size = spec.size, .kind = spec.kind, .priority = spec.priority, .flags = spec.flags};
  return std::memcmp(&spec, &bare, sizeof spec) != 0;
}

}  // namespace

heddle_rule_spec check_rule(heddle_rule_spec spec, std::string_view what) {
  const auto require = [&](bool holds, std::string_view fault, std::string_view rest = {}) {
    if (!holds) raise(Code::invalid_argument, "{}: {}{}", what, fault, rest);
  };
  spec.size = sizeof spec;
  require(spec.kind <= HEDDLE_RULE_SNIFFER, "its kind is unknown");
  require((spec.flags & ~(HEDDLE_RULE_COPY | HEDDLE_RULE_ANY)) == 0, "it has an unknown flag");
  require(std::ranges::count(spec.reserved, 0) == sizeof spec.reserved, "its reserved bytes are not zero");
  if (spec.kind != HEDDLE_RULE_NORMAL) {
    require(spec.priority == 0 && spec.flags == 0 && !has_fields(spec),
            "a default rule or a sniffer takes no priority, no copy and nothing to match");
  } else if (spec.flags & HEDDLE_RULE_ANY) {
    require(!has_fields(spec), "'any' goes only with a priority or 'copy'");
  } else {
    require(has_fields(spec), "it selects nothing. Say 'any' to take every frame");
  }

  const auto check_mask = [&](const auto& field, std::string_view name) {
    require(!strays(field), name, " has bits outside its mask");
  };
  check_mask(spec.ether_src, "the Ethernet source");
  check_mask(spec.ether_dst, "the Ethernet destination");
  check_mask(spec.ether_type, "the Ethernet type");
  check_mask(spec.vlan, "the VLAN tag");
  check_mask(spec.ip_src, "the source address");
  check_mask(spec.ip_dst, "the destination address");
  check_mask(spec.src_port, "the source port");
  check_mask(spec.dst_port, "the destination port");
  check_mask(spec.ip_protocol, "the IP protocol");

  require(!is_exactly(spec.ether_type, ETH_P_8021Q),
          "the Ethernet type is the one after any VLAN tags, so match those with vlan");
  require(!is_exactly(spec.ether_type, ETH_P_8021AD),
          "the Ethernet type is the one after any VLAN tags, and no rule can match an 802.1ad tag");
  const bool has_ports = spec.src_port.mask != 0 || spec.dst_port.mask != 0;
  require(!has_ports || is_exactly(spec.ip_protocol, IPPROTO_TCP) || is_exactly(spec.ip_protocol, IPPROTO_UDP),
          "a port needs tcp or udp");
  if (spec.ip_src.mask != 0 || spec.ip_dst.mask != 0 || spec.ip_protocol.mask != 0) {
    require((ETH_P_IP & spec.ether_type.mask) == spec.ether_type.value, "its Ethernet type rules out IPv4");
    spec.ether_type = {ETH_P_IP, UINT16_MAX};
  }
  return spec;
}

}  // namespace heddle::detail
