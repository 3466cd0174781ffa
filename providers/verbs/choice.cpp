#include "choice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>
#include <utility>

#include "failure.hpp"

namespace heddle::verbs {
namespace {

template <class Range, class Describe>
std::string join(const Range& items, const char* separator, Describe describe) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : separator) + std::string(std::invoke(describe, item));
  return text.empty() ? "none" : text;
}

std::string describe(const GidEntry& entry) {
  return fmt::format("{} ({}, {})", entry.index, entry.gid.text(), name_of(entry.fabric));
}

/// Greater is better. Where the control socket's address is no GID, IPv4 goes first whatever its family, so that both
/// sides come to the same answer.
auto merit(const GidEntry& entry, const RouteFilter& filter) {
  return std::tuple(entry.fabric == Fabric::roce_v2, !entry.gid.is_link_local(), entry.gid == filter.control,
                    entry.gid.is_ipv4());
}

auto merit(const Route& route, const RouteFilter& filter) {
  const auto [is_v2, is_routable, is_control, is_ipv4] = merit(route.port.ethernet ? route.source : GidEntry{}, filter);
  const Location& location = route.location;
  // A GPU's traffic through a processor gets a fraction of any port's rate.
  return std::tuple(route.usable, !route.emulated, !route.port.ethernet, is_v2, is_routable,
                    -std::int64_t{location.gpu_links}, -std::int64_t{location.gpu_numa_distance}, is_control, is_ipv4,
                    route.port.rate, -std::int64_t{location.numa_distance}, -std::int64_t{location.bridges});
}

bool share_a_card(const Route& one, const Route& other) {
  return one.device == other.device || (!one.location.card.empty() && one.location.card == other.location.card);
}

/// Deals routes of equal merit out by card, since the ports of one card share its bus. The turn picks the first card,
/// and after a round of those, the first port of each. A card sits out a round for each of its ports among `better`.
void spread(std::span<Route> equals, std::span<const Route> better, std::uint32_t turn) {
  struct Card {
    std::size_t first_round;
    std::vector<Route> ports;
  };
  std::vector<Card> cards;
  for (Route& route : equals) {
    const auto is_kin = [&](const Route& other) { return share_a_card(route, other); };
    auto card = std::ranges::find_if(cards, [&](const Card& each) { return is_kin(each.ports.front()); });
    if (card == cards.end())
      card = cards.insert(card, {static_cast<std::size_t>(std::ranges::count_if(better, is_kin)), {}});
    card->ports.push_back(std::move(route));
  }
  for (std::size_t round = 0, dealt = 0; dealt < equals.size(); ++round) {
    for (std::size_t step = 0; step < cards.size(); ++step) {
      auto& [first_round, ports] = cards[(turn + step) % cards.size()];
      if (round < first_round || round >= first_round + ports.size()) continue;
      equals[dealt++] = std::move(ports[(turn / cards.size() + round - first_round) % ports.size()]);
    }
  }
}

const GidEntry* pick_gid(const PortInfo& port, const RouteFilter& filter) {
  auto found = port.gids.begin();
  if (filter.gid_index) {
    found = std::ranges::find(port.gids, *filter.gid_index, &GidEntry::index);
  } else if (port.ethernet) {
    found = std::ranges::max_element(port.gids, {}, [&](const GidEntry& entry) { return merit(entry, filter); });
  }
  return found == port.gids.end() ? nullptr : &*found;
}

const char* why_this_gid(const GidEntry& entry, const RouteFilter& filter) {
  if (filter.gid_index) return "as verbs.gid_index says";
  if (entry.fabric == Fabric::infiniband) return "since the port requires one";
  if (entry.gid == filter.control) return "the control socket's address";
  if (entry.fabric == Fabric::roce_v1) return "for want of a RoCE v2 entry";
  return entry.gid.is_link_local() ? "for want of a routable entry" : "a routable RoCE v2 entry";
}

const PkeyEntry* pick_pkey(const PortInfo& port, const RouteFilter& filter) {
  const PkeyEntry* limited = nullptr;
  for (const PkeyEntry& entry : port.pkeys) {
    if (filter.pkey && partition_of(*filter.pkey) != partition_of(entry.key)) continue;
    if (is_full_member(entry.key)) return &entry;
    if (!limited) limited = &entry;
  }
  return limited;
}

std::string why_no_pkey(const PortInfo& port, const RouteFilter& filter) {
  if (!filter.pkey) return "it is in no partition (see the subnet manager's configuration)";
  const auto key = [](const PkeyEntry& entry) { return fmt::format("{:#06x}", entry.key); };
  return fmt::format("verbs.pkey is {:#06x}, but the port's keys are {}", *filter.pkey, join(port.pkeys, ", ", key));
}

std::string port_problem(const PortInfo& port, const RouteFilter& filter) {
  if (filter.port && *filter.port != port.number) return fmt::format("verbs.port is {}", *filter.port);
  if (!port.problem.empty()) return port.problem;
  if (port.state == IBV_PORT_ACTIVE) return {};
  if (port.state == IBV_PORT_DOWN) return "the link is down";
  if (port.state == IBV_PORT_INIT && !port.ethernet) return "the link is up, but no subnet manager runs (start opensm)";
  return fmt::format("the port is not active (state {})", static_cast<int>(port.state));
}

Route route_through(const DeviceInfo& device, const PortInfo& port, const RouteFilter& filter) {
  Route route{.device = device.name,
              .emulated = device.emulated,
              .port = port,
              .reason = port_problem(port, filter),
              .location = device.location};
  if (!route.reason.empty()) return route;

  const PkeyEntry* partition = pick_pkey(port, filter);
  if (!partition) {
    route.reason = why_no_pkey(port, filter);
    return route;
  }
  route.partition = *partition;

  const GidEntry* entry = pick_gid(port, filter);
  if (entry) route.source = *entry;
  route.global = port.ethernet || port.needs_gid || filter.gid_index;
  route.usable = entry || !route.global;
  if (!route.global) {
    route.reason = fmt::format("active InfiniBand, LID {}, no GID needed", port.lid);
  } else if (entry) {
    route.reason = fmt::format("active, GID {}, {}", describe(*entry), why_this_gid(*entry, filter));
  } else if (filter.gid_index) {
    route.reason = fmt::format("verbs.gid_index is {}, but the good entries are {}", *filter.gid_index,
                               join(port.gids, ", ", describe));
  } else {
    route.reason = "it has no GID (give its network interface an IP address)";
  }
  if (route.usable && partition->key != default_pkey) route.reason += fmt::format(", P_Key {:#06x}", partition->key);
  return route;
}

std::string device_problem(const DeviceInfo& device, const RouteFilter& filter) {
  if (!filter.device.empty() && filter.device != device.name) return "the device asked for is " + filter.device;
  if (device.iwarp) return "iWARP needs the RDMA connection manager (use the provider ofi:verbs)";
  if (!device.problem.empty()) return device.problem;
  if (is_smi(device)) return "it is an SMI device, which only manages the subnet";
  if (filter.mlx5_only && !device.mlx5) return "verbs.path is mlx5, which needs an mlx5 device on x86-64 or aarch64";
  if (filter.mlx5_only && !device.shares_receives) {
    return "verbs.path is mlx5, which needs a shared receive queue, and it has none (auto takes the generic path)";
  }
  if (filter.paged_only && !device.unpaged.empty()) {
    return fmt::format(R"(memory.odp is "on", but it lacks on-demand paging for {} (with "auto", memory is pinned))",
                       device.unpaged);
  }
  return device.ports.empty() ? "it has no port" : "";
}

}  // namespace

RouteFilter RouteFilter::of(const Options& options) {
  return {.device = options.device,
          .port = options.port,
          .gid_index = options.gid_index,
          .pkey = options.pkey,
          .mlx5_only = options.path == "mlx5",
          .paged_only = options.odp == "on"};
}

std::string Route::place() const { return port.number == 0 ? device : fmt::format("{} port {}", device, port.number); }

std::uint32_t Route::device_flags() const noexcept {
  return HEDDLE_DEVICE_RDMA | (emulated ? HEDDLE_DEVICE_EMULATED : 0);
}

bool is_smi(const DeviceInfo& device) {
  const auto carries_data = [](const PortInfo& port) { return port.ethernet || port.has_connection_manager; };
  return device.name.starts_with("smi") && std::ranges::none_of(device.ports, carries_data);
}

std::string unpaged_operations(const ibv_odp_caps& paging) {
  // Receives are not among them, because their slots are always pinned.
  using Operation = std::pair<std::uint32_t, const char*>;
  std::vector<Operation> missing{
      {IBV_ODP_SUPPORT_SEND, "send"}, {IBV_ODP_SUPPORT_WRITE, "write"}, {IBV_ODP_SUPPORT_READ, "read"}};
  const std::uint32_t offered = paging.general_caps & IBV_ODP_SUPPORT ? paging.per_transport_caps.rc_odp_caps : 0;
  std::erase_if(missing, [&](const Operation& operation) { return (offered & operation.first) != 0; });
  return missing.empty() ? "" : join(missing, ", ", &Operation::second);
}

std::uint32_t lanes_for(const PortInfo& port) noexcept {
  // A queue pair keeps to one link of a bond. UCX puts its reads at 38 GB/s on NDR, and 35 GB/s on XDR.
  constexpr double gigabits_a_lane = 35 * 8;
  constexpr double most = 4;
  const double needed = std::max<double>(port.bonded_ports, std::ceil(port.rate / gigabits_a_lane));
  return static_cast<std::uint32_t>(std::clamp(needed, 1.0, most));
}

std::vector<Route> rank_routes(std::span<const DeviceInfo> devices, const RouteFilter& filter) {
  std::vector<Route> routes;
  const auto merit_of = [&](const Route& route) { return merit(route, filter); };
  // Clang 19 warns inside libstdc++ 12's stable_sort.
  const auto add = [&](Route route) {
    const auto place = std::ranges::upper_bound(routes, merit_of(route), std::greater{}, merit_of);
    routes.insert(place, std::move(route));
  };
  for (const DeviceInfo& device : devices) {
    if (const std::string problem = device_problem(device, filter); !problem.empty()) {
      add({.device = device.name, .emulated = device.emulated, .port = {.number = 0}, .reason = problem});
      continue;
    }
    for (const PortInfo& port : device.ports) add(route_through(device, port, filter));
  }
  for (auto first = routes.begin(); first != routes.end() && first->usable;) {
    const auto last = std::ranges::upper_bound(routes, merit_of(*first), std::greater{}, merit_of);
    spread({first, last}, {routes.begin(), first}, filter.turn);
    first = last;
  }
  return routes;
}

Route reroute(const Route& route, const PortInfo& port, const RouteFilter& filter) {
  return route_through({.name = route.device, .emulated = route.emulated, .location = route.location}, port, filter);
}

Route choose_route(std::span<const DeviceInfo> devices, const RouteFilter& filter) {
  std::vector<Route> routes = rank_routes(devices, filter);
  if (!filter.device.empty()) {
    std::erase_if(routes, [&](const Route& route) { return route.device != filter.device; });
    if (routes.empty()) {
      throw Failure(HEDDLE_CAUSE_SETTING, fmt::format("there is no RDMA device named \"{}\"; this host has {}",
                                                      filter.device, join(devices, ", ", &DeviceInfo::name)));
    }
  }
  if (routes.empty()) throw Failure(HEDDLE_CAUSE_NO_DEVICE, "this host has no RDMA device");
  if (routes.front().usable) return routes.front();

  const auto excuse = [](const Route& route) { return route.place() + ": " + route.reason; };
  throw Failure(filter.is_narrow() ? HEDDLE_CAUSE_SETTING : HEDDLE_CAUSE_NO_DEVICE,
                "no usable RDMA port: " + join(routes, "; ", excuse));
}

}  // namespace heddle::verbs
