#include "routes.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <string_view>

#include "survey.hpp"

namespace heddle::verbs {
namespace {

/// Between a device and its port in a route's name, as the rdma command has it. No device's name has one.
constexpr char port_mark = '/';

/// What `heddle_route::place` holds.
struct NetworkPlace {
  Address address;
  std::uint32_t prefix_length;  ///< The bits of its GID that name its subnet.
};
static_assert(std::is_trivially_copyable_v<NetworkPlace> && sizeof(NetworkPlace) <= HEDDLE_MAX_ADDRESS);

using Interfaces = std::unique_ptr<ifaddrs, decltype(&freeifaddrs)>;

Interfaces network_interfaces() noexcept {
  ifaddrs* first = nullptr;
  return {getifaddrs(&first) == 0 ? first : nullptr, freeifaddrs};
}

/// On RoCE it is that of the interface which has the address. Otherwise it is the usual one: /24 for IPv4, or /64.
std::uint32_t prefix_length_of(const Route& route, const Interfaces& interfaces) noexcept {
  const Gid& gid = route.source.gid;
  const std::uint32_t mapped = gid.is_ipv4() ? 96 : 0;
  for (const ifaddrs* each = interfaces.get(); each && route.port.ethernet; each = each->ifa_next) {
    const std::optional<Gid> mask = Gid::of(each->ifa_netmask);
    if (!mask || Gid::of(each->ifa_addr) != gid) continue;
    std::uint32_t length = mapped;
    for (const std::uint8_t byte : std::span(mask->bytes).subspan(mapped / 8)) length += std::popcount(byte);
    return length;
  }
  return gid.is_ipv4() ? mapped + 24 : 64;
}

/// On InfiniBand, that is the address of an IPoIB interface of the same card.
bool carries(const Route& route, const std::optional<Gid>& address, const Interfaces& interfaces) {
  if (!address || route.port.ethernet) return route.source.gid == address;
  std::error_code ignored;
  for (const ifaddrs* each = interfaces.get(); each; each = each->ifa_next) {
    if (Gid::of(each->ifa_addr) != address) continue;
    return std::filesystem::exists(fmt::format("/sys/class/net/{}/device/infiniband/{}", each->ifa_name, route.device),
                                   ignored);
  }
  return false;
}

RouteFilter filter_for(const heddle_open_params& params, const Options& options) {
  if (params.variant && *params.variant) {
    throw Failure(HEDDLE_CAUSE_SETTING, fmt::format("the verbs provider has no variant \"{}\". Choose a data path "
                                                    "with verbs.path, and a device with verbs.device",
                                                    params.variant));
  }
  RouteFilter filter = RouteFilter::of(options);
  if (params.device && *params.device) filter.device = params.device;
  filter.control = Gid::of(params.local);
  return filter;
}

/// Turns the name of a route into a device and a port. False if it is no such name.
bool narrow_to_route(RouteFilter& filter) {
  const std::size_t mark = filter.device.find(port_mark);
  if (mark == std::string::npos) return false;
  const char* const end = filter.device.data() + filter.device.size();
  std::uint32_t port = 0;
  const auto parsed = std::from_chars(filter.device.data() + mark + 1, end, port);
  if (parsed.ec != std::errc{} || parsed.ptr != end) return false;
  filter.port = port;
  filter.device.resize(mark);
  return true;
}

void list_routes(const heddle_route_params& params, heddle_route_visitor visit, void* visitor) {
  const Log log(*params.open->host);
  const Options options = Options::read(*params.open->host);
  RouteFilter filter = filter_for(*params.open, options);
  filter.turn = params.turn;
  narrow_to_route(filter);
  const bool has_gpu = params.size > offsetof(heddle_route_params, gpu) && params.gpu;
  const Survey survey = Survey::take(params.numa_node, "", has_gpu ? params.gpu : "");
  choose_route(survey.devices, filter);  // throws if there is none
  const Interfaces interfaces = network_interfaces();
  for (const Route& route : rank_routes(survey.devices, filter)) {
    const bool is_beside_gpu = route.location.gpu_links != Location::no_shared_switch;
    log.info(fmt::format("verbs: {} {}: {}{}", route.usable ? "may use" : "passed over", route.place(), route.reason,
                         is_beside_gpu ? ", on the GPU's PCI switch" : ""));
    if (!route.usable) continue;
    const std::string name = fmt::format("{}{}{}", route.device, port_mark, route.port.number);
    const NetworkPlace place{Address::of(route), prefix_length_of(route, interfaces)};
    heddle_route offered{.size = sizeof offered,
                         .name = name.c_str(),
                         .place = {.length = sizeof place},
                         .lanes = options.lanes.value_or(lanes_for(route.port)),
                         .carries_control = carries(route, filter.control, interfaces) ? 1U : 0U};
    std::memcpy(offered.place.bytes, &place, sizeof place);
    visit(visitor, &offered);
  }
}

heddle_reach judge_reach(const heddle_address* place, const heddle_address* peer) noexcept {
  NetworkPlace own{};
  std::memcpy(&own, place->bytes, sizeof own);
  Address other;
  heddle_error ignored;
  if (guarded(&ignored, [&] { check_reachable(own.address, other = Address::decode(*peer)); }) != HEDDLE_OK)
    return HEDDLE_REACH_NONE;
  return own.address.gid.shares_prefix(other.gid, own.prefix_length) ? HEDDLE_REACH_SUBNET : HEDDLE_REACH_MAYBE;
}

}  // namespace

const heddle_routes& route_table() noexcept {
  static constexpr heddle_routes table{
      .size = sizeof table,
      .list = [](const heddle_route_params* params, heddle_route_visitor visit, void* visitor,
                 heddle_error* error) { return guarded(error, [&] { list_routes(*params, visit, visitor); }); },
      .reach = judge_reach};
  return table;
}

void take_route(const heddle_open_params& params, Setup& setup) {
  RouteFilter filter = filter_for(params, setup.options);
  const bool is_named = narrow_to_route(filter);
  const Survey survey = Survey::take(current_numa_node(), is_named ? filter.device : "");
  setup.route = choose_route(survey.devices, filter);
  setup.device = survey.opened.at(setup.route.device);
  setup.log.info(fmt::format("verbs: chose {}: {}", setup.route.place(), setup.route.reason));
}

}  // namespace heddle::verbs
