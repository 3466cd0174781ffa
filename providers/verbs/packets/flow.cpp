#include "packets/flow.hpp"

#include <endian.h>
#include <fmt/core.h>
#include <infiniband/mlx5dv.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "failure.hpp"

namespace heddle::verbs::packets {
namespace {

/// Every mlx5 driver has this many. Newer ones have 16.
constexpr std::uint16_t sure_priorities = 8;

/// The specifications follow the attribute with no gap.
struct FlowRequest {
  ibv_flow_attr attribute{};
  std::array<std::byte, 4 * sizeof(ibv_flow_spec)> specs{};

  template <class Spec>
  void add(ibv_flow_spec_type type, Spec spec) noexcept {
    spec.type = type;
    spec.size = sizeof spec;
    std::memcpy(&specs[attribute.size - sizeof attribute], &spec, sizeof spec);
    attribute.size += sizeof spec;
    ++attribute.num_of_specs;
  }
};

void add_ethernet(FlowRequest& request, const heddle_rule_spec& rule) {
  ibv_flow_spec_eth spec{.val = {.ether_type = htobe16(rule.ether_type.value), .vlan_tag = htobe16(rule.vlan.value)},
                         .mask = {.ether_type = htobe16(rule.ether_type.mask), .vlan_tag = htobe16(rule.vlan.mask)}};
  std::ranges::copy(rule.ether_src.value, spec.val.src_mac);
  std::ranges::copy(rule.ether_src.mask, spec.mask.src_mac);
  std::ranges::copy(rule.ether_dst.value, spec.val.dst_mac);
  std::ranges::copy(rule.ether_dst.mask, spec.mask.dst_mac);
  request.add(IBV_FLOW_SPEC_ETH, spec);
}

template <class Spec>
Spec ip_addresses(const heddle_rule_spec& rule) {
  return {.val = {.src_ip = htobe32(rule.ip_src.value), .dst_ip = htobe32(rule.ip_dst.value)},
          .mask = {.src_ip = htobe32(rule.ip_src.mask), .dst_ip = htobe32(rule.ip_dst.mask)}};
}

/// Fewer drivers have the extended form, so it is used only for a protocol that has no specification of its own.
void add_ip(FlowRequest& request, const heddle_rule_spec& rule) {
  const auto [protocol, mask] = rule.ip_protocol;
  const bool has_ports = mask == UINT8_MAX && (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP);
  if (mask != 0 && !has_ports) {
    auto spec = ip_addresses<ibv_flow_spec_ipv4_ext>(rule);
    spec.val.proto = protocol;
    spec.mask.proto = mask;
    request.add(IBV_FLOW_SPEC_IPV4_EXT, spec);
  } else if (has_ports || rule.ip_src.mask != 0 || rule.ip_dst.mask != 0) {
    request.add(IBV_FLOW_SPEC_IPV4, ip_addresses<ibv_flow_spec_ipv4>(rule));
  }
  if (!has_ports) return;
  request.add(protocol == IPPROTO_TCP ? IBV_FLOW_SPEC_TCP : IBV_FLOW_SPEC_UDP,
              ibv_flow_spec_tcp_udp{
                  .val = {.dst_port = htobe16(rule.dst_port.value), .src_port = htobe16(rule.src_port.value)},
                  .mask = {.dst_port = htobe16(rule.dst_port.mask), .src_port = htobe16(rule.src_port.mask)}});
}

FlowRequest request_for(const Link& link, const heddle_rule_spec& rule) {
  constexpr std::array types{IBV_FLOW_ATTR_NORMAL, IBV_FLOW_ATTR_ALL_DEFAULT, IBV_FLOW_ATTR_MC_DEFAULT,
                             IBV_FLOW_ATTR_SNIFFER};
  FlowRequest request{{.type = types.at(rule.kind),
                       .size = sizeof(ibv_flow_attr),
                       .priority = rule.priority,
                       .port = link.port,
                       .flags = rule.flags & HEDDLE_RULE_COPY ? std::uint32_t{IBV_FLOW_ATTR_FLAGS_DONT_TRAP} : 0U}};
  if (rule.kind != HEDDLE_RULE_NORMAL) return request;
  // If the first specification admits only multicast, the mlx5 driver ranks the rule last, whatever its priority. So
  // Ethernet goes before IPv4, and a blank one, which the next overwrites, before a multicast MAC address.
  if (rule.ether_dst.value[0] & 1 && mlx5dv_is_supported(link.device->context()->device)) add_ethernet(request, {});
  add_ethernet(request, rule);
  add_ip(request, rule);
  return request;
}

}  // namespace

Handle<ibv_flow> create_flow(const Link& link, ibv_qp& pair, const heddle_rule_spec& rule) {
  FlowRequest request = request_for(link, rule);
  if (ibv_flow* flow = ibv_create_flow(&pair, &request.attribute)) return Handle<ibv_flow>(flow);
  const int error = errno;
  const auto blame = [&](heddle_cause cause, std::string_view likely) {
    return Failure(cause, fmt::format("{} refuses it: {}. {}", link.place(), errno_text(error), likely));
  };
  if (error == ENOMEM && rule.priority >= sure_priorities) {
    throw blame(HEDDLE_CAUSE_LIMIT, fmt::format("The priority {} may be too high: mlx5 has 0 to 15, or to 7 on older "
                                                "kernels",
                                                rule.priority));
  }
  if (error == ENOMEM || error == ENOSPC) throw blame(HEDDLE_CAUSE_LIMIT, "Its flow tables may be full");
  if (error == EINVAL || error == EOPNOTSUPP || error == ENXIO) {
    throw blame(HEDDLE_CAUSE_OTHER, "Its flow steering may lack that kind of rule, field or mask");
  }
  link.refuse("create a flow", error);
}

}  // namespace heddle::verbs::packets
