// The routes that the plugin offers to the core, and the one that a transport opens.
#pragma once

#include "heddle/provider_routes.h"
#include "queues.hpp"

namespace heddle::verbs {

const heddle_routes& route_table() noexcept;

/// Fills in the set-up's route and device: the route that the core names, or else the best. Throws `Failure`.
void take_route(const heddle_open_params& params, Setup& setup);

}  // namespace heddle::verbs
