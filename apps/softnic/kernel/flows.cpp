// Flow rules, which the mlx5 driver sorts into tables. What it would refuse with a bare errno gets a note in words.
#include <fmt/core.h>
#include <linux/if_ether.h>
#include <netinet/in.h>

#include "kernel/call.hpp"

namespace softnic {
namespace {

constexpr uint32_t last_priority = 15;
constexpr uint32_t max_specs = 10;

struct Refusal {
  int error;
  std::string reason;
};

/// A header, then a value and a mask of one size, which in an older form is that of the filter's first fields.
template <class Filter>
std::array<Filter, 2> read_filters(Bytes body) {
  std::array<Filter, 2> filters{};
  const size_t size = body.size() / 2;
  if (size > sizeof(Filter)) throw Refusal{EINVAL, fmt::format("has a filter of {} bytes", size)};
  std::memcpy(&filters[0], body.data(), size);
  std::memcpy(&filters[1], body.data() + size, size);
  return filters;
}

void set_protocol(Flow& flow, uint8_t value, uint8_t mask) {
  if (mask == 0) return;
  if (flow.mask.protocol != 0 && (flow.mask.protocol != mask || flow.value.protocol != value)) {
    throw Refusal{EINVAL, "names two IP protocols"};
  }
  flow.value.protocol = value;
  flow.mask.protocol = mask;
}

// Each of these returns whether its filter admits only multicast. A later filter of a layer overwrites an earlier one.

bool add_ethernet(Flow& flow, Bytes body) {
  const auto [value, mask] = read_filters<ib_uverbs_flow_eth_filter>(body);
  for (const auto& [to, from] : {std::pair{&flow.value, &value}, std::pair{&flow.mask, &mask}}) {
    std::ranges::copy(from->dst_mac, to->dst_mac.begin());
    std::ranges::copy(from->src_mac, to->src_mac.begin());
    to->ether_type = from->ether_type;
    if (mask.vlan_tag == 0) continue;
    to->tagged = 1;
    to->vlan_tag = from->vlan_tag;
  }
  return flow.value.is_multicast() && flow.mask.is_multicast();
}

bool add_ipv4(Flow& flow, Bytes body) {
  const auto [value, mask] = read_filters<ib_uverbs_flow_ipv4_filter>(body);
  if (mask.ttl != 0 || mask.flags != 0) throw Refusal{EOPNOTSUPP, "matches the TTL or the IP flags"};
  for (const auto& [to, from] : {std::pair{&flow.value, &value}, std::pair{&flow.mask, &mask}}) {
    to->ipv4 = 1;
    to->src_ip = from->src_ip;
    to->dst_ip = from->dst_ip;
    to->tos = from->tos;
  }
  set_protocol(flow, value.proto, mask.proto);
  return IN_MULTICAST(be32toh(value.dst_ip));
}

bool add_ports(Flow& flow, Bytes body, uint8_t protocol) {
  const auto [value, mask] = read_filters<ib_uverbs_flow_tcp_udp_filter>(body);
  for (const auto& [to, from] : {std::pair{&flow.value, &value}, std::pair{&flow.mask, &mask}}) {
    to->has_ports = mask.src_port != 0 || mask.dst_port != 0;
    to->src_port = from->src_port;
    to->dst_port = from->dst_port;
  }
  set_protocol(flow, protocol, UINT8_MAX);
  return false;
}

bool add_spec(Flow& flow, Call& call) {
  const auto header = call.take<ib_uverbs_flow_spec_hdr>();
  if (header.size < sizeof header || header.size - sizeof header > call.request.size()) {
    throw Refusal{EINVAL, fmt::format("has a specification of {} bytes", header.size)};
  }
  const Bytes body = call.request.first(header.size - sizeof header);
  call.request = call.request.subspan(body.size());
  switch (header.type) {
    case IBV_FLOW_SPEC_ETH: return add_ethernet(flow, body);
    case IBV_FLOW_SPEC_IPV4: return add_ipv4(flow, body);
    case IBV_FLOW_SPEC_TCP: return add_ports(flow, body, IPPROTO_TCP);
    case IBV_FLOW_SPEC_UDP: return add_ports(flow, body, IPPROTO_UDP);
    default: throw Refusal{EOPNOTSUPP, fmt::format("has a specification of type {:#x}", header.type)};
  }
}

void read_normal(Flow& flow, const ib_uverbs_flow_attr& request, Call& call) {
  bool multicast_only = false;
  for (unsigned index = 0; index < request.num_of_specs; ++index) {
    // The driver looks at the first alone.
    if (add_spec(flow, call) && index == 0) multicast_only = true;
  }
  if (flow.value.masked(flow.mask) != flow.value) throw Refusal{EINVAL, "has a value with bits outside its mask"};
  const bool says_ipv4 = flow.mask.ether_type == UINT16_MAX && flow.value.ether_type == htobe16(ETH_P_IP);
  if (flow.mask.ipv4 && flow.mask.ether_type != 0 && !says_ipv4) {
    throw Refusal{EINVAL, "matches IPv4 under another Ethernet type"};
  }
  flow.passes_on = request.flags & IBV_FLOW_ATTR_FLAGS_DONT_TRAP;
  flow.table = Flow::first_normal_table + 2 * request.priority + (flow.passes_on ? 0 : 1);
  if (multicast_only && !flow.passes_on) flow.table = Flow::multicast_table;
}

/// The specifications of any but a normal rule are ignored.
void read_rule(Flow& flow, const ib_uverbs_flow_attr& request, Call& call) {
  if (request.port != call.attributes().port.number) throw Refusal{EINVAL, fmt::format("is for port {}", request.port)};
  if (request.num_of_specs > max_specs) throw Refusal{EINVAL, fmt::format("has over {} specifications", max_specs)};
  if (request.priority > last_priority) throw Refusal{ENOMEM, fmt::format("has a priority above {}", last_priority)};
  const uint32_t known = request.type == IBV_FLOW_ATTR_NORMAL ? IBV_FLOW_ATTR_FLAGS_DONT_TRAP : 0;
  if (request.flags & ~known) throw Refusal{EINVAL, fmt::format("has the flags {:#x}", request.flags)};
  switch (request.type) {
    case IBV_FLOW_ATTR_NORMAL: return read_normal(flow, request, call);
    case IBV_FLOW_ATTR_MC_DEFAULT: flow.value.dst_mac[0] = flow.mask.dst_mac[0] = 1; [[fallthrough]];
    case IBV_FLOW_ATTR_ALL_DEFAULT: flow.table = Flow::default_table; return;
    case IBV_FLOW_ATTR_SNIFFER:
      flow.table = Flow::sniffer_table;
      flow.passes_on = true;
      return;
    default: throw Refusal{EINVAL, fmt::format("is of type {}", request.type)};
  }
}

}  // namespace

int create_flow(Call& call) {
  // ib_uverbs_create_flow, whose last member ends in a flexible array.
  const auto [comp_mask, qp_handle] = call.take<std::array<uint32_t, 2>>();
  const auto request = call.take<ib_uverbs_flow_attr>();
  if (!call.attributes().steering) return EOPNOTSUPP;
  if (!call.attributes().net_raw) return EPERM;
  const auto qp = call.nic.qps.share(call.context, qp_handle);
  if (comp_mask != 0 || !qp || qp->type != IBV_QPT_RAW_PACKET) return EINVAL;

  const auto flow = call.nic.flows.add(call.context, call.attributes().max_flows);
  if (!flow) return ENOSPC;
  try {
    read_rule(*flow, request, call);
  } catch (const Refusal& refusal) {
    call.nic.report.note(call.context.process,
                         fmt::format("a flow rule for QP {:#x} {}", qp->number(), refusal.reason));
    call.nic.flows.remove(flow->handle);
    return refusal.error;
  }
  flow->qp = qp;
  return call.reply(ib_uverbs_create_flow_resp{.flow_handle = flow->handle});
}

}  // namespace softnic
