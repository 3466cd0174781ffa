#include "plugin/routes.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "common/descriptor.hpp"
#include "plugin/extension.hpp"
#include "plugin/relay.hpp"

namespace heddle::detail {
namespace {

heddle_routes route_calls(const heddle_provider& provider) noexcept {
  return extension_of<heddle_routes>(provider, HEDDLE_ROUTES);
}

}  // namespace

heddle_address address_from(std::string_view bytes) {
  heddle_address address{.length = static_cast<std::uint32_t>(bytes.size())};
  if (bytes.size() > sizeof address.bytes) {
    raise(Code::protocol_error, "the peer's address has {} bytes, and the limit is {}", bytes.size(),
          sizeof address.bytes);
  }
  bytes.copy(reinterpret_cast<char*>(address.bytes), bytes.size());
  return address;
}

std::string_view bytes_of_address(const heddle_address& address) noexcept {
  return {reinterpret_cast<const char*>(address.bytes), std::min<std::size_t>(address.length, sizeof address.bytes)};
}

bool has_routes(const heddle_provider& provider) noexcept {
  const heddle_routes calls = route_calls(provider);
  return calls.list && calls.reach;
}

std::vector<Route> list_routes(const heddle_provider& provider, const std::string& name,
                               const heddle_route_params& params) {
  const auto list = route_calls(provider).list;
  if (!list) raise(Code::provider_error, "the provider {} has no routes", name);
  std::vector<Route> routes;
  Relay relay([&](const heddle_route* given) {
    const heddle_route route = widened(given);
    if (*or_empty(route.name))
      routes.push_back({route.name, route.place, std::clamp(route.lanes, 1U, 4U), route.carries_control != 0});
  });
  reserve_standard_descriptors();
  heddle_error error{};
  const heddle_result result = list(&params, decltype(relay)::call, &relay, &error);
  relay.rethrow();
  if (result != HEDDLE_OK) throw Error(provider_failure(error, "cannot open " + name));
  if (routes.empty()) raise(Code::provider_error, "the provider {} breaks the plugin ABI: it names no route", name);
  return routes;
}

heddle_reach reach_of(const heddle_provider& provider, const Route& route, const heddle_address& peer) noexcept {
  const auto reach = route_calls(provider).reach;
  return reach ? reach(&route.place, &peer) : HEDDLE_REACH_MAYBE;
}

std::vector<Route> routes_to(const heddle_provider& provider, const std::vector<Route>& routes,
                             const heddle_address& peer) {
  std::vector<Route> found;
  for (const heddle_reach wanted : {HEDDLE_REACH_SUBNET, HEDDLE_REACH_MAYBE}) {
    for (const Route& route : routes) {
      if (reach_of(provider, route, peer) == wanted) found.push_back(route);
    }
  }
  return found;
}

}  // namespace heddle::detail
