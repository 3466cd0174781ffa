#include "current_route.hpp"

#include <fmt/core.h>

#include "failure.hpp"
#include "survey.hpp"

namespace heddle::verbs {

void CurrentRoute::update(Device& device, const std::optional<Gid>& control, const Log& log) {
  device.route_events();  // a poll may not have looked for a while
  const bool has_changed = device.port_changes() != route_->port.changes;
  if (!has_changed && control == filter_.control) return;

  RouteFilter filter = filter_;
  filter.control = control;
  Route route = reroute(*route_, has_changed ? describe_port(device, route_->port.number) : route_->port, filter);
  if (!route.usable)
    throw Failure(HEDDLE_CAUSE_OTHER, fmt::format("{} can no longer be used: {}", route.place(), route.reason));
  if (has_changed) log.info(fmt::format("verbs: {} has changed: {}", route.place(), route.reason));
  route_ = std::make_shared<const Route>(std::move(route));
  filter_ = std::move(filter);
}

}  // namespace heddle::verbs
