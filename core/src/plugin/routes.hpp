// A provider's ways out of this host.
#pragma once

#include <string>
#include <vector>

#include "heddle/provider_routes.h"

namespace heddle::detail {

/// A provider that chooses its device by itself has one, with no name.
struct Route {
  std::string name;
  heddle_address place{};
  std::uint32_t lanes = 1;  ///< How many connections to one peer it takes to fill it.
  bool carries_control = false;
};

/// Throws `Error`.
heddle_address address_from(std::string_view bytes);
std::string_view bytes_of_address(const heddle_address& address) noexcept;

bool has_routes(const heddle_provider& provider) noexcept;

/// Best first, and never none. May block. `name` is the provider's, for the error. Throws `Error`.
std::vector<Route> list_routes(const heddle_provider& provider, const std::string& name,
                               const heddle_route_params& params);

heddle_reach reach_of(const heddle_provider& provider, const Route& route, const heddle_address& peer) noexcept;

/// Those that may reach the peer: first the ones on its subnet, and otherwise in the order given.
std::vector<Route> routes_to(const heddle_provider& provider, const std::vector<Route>& routes,
                             const heddle_address& peer);

}  // namespace heddle::detail
