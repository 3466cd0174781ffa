// The GID, LID and partition key that a transport's next connection takes.
#pragma once

#include <memory>
#include <optional>

#include "choice.hpp"
#include "device.hpp"

namespace heddle::verbs {

class CurrentRoute {
 public:
  CurrentRoute(const Route& route, const Options& options)
      : filter_(RouteFilter::of(options)), route_(std::make_shared<const Route>(route)) {
    filter_.port = route.port.number;
  }

  /// Reads the port again if it has changed, and picks the GID for a control socket's address. Throws `Failure`.
  void update(Device& device, const std::optional<Gid>& control, const Log& log);

  /// It never changes, so a connection may keep it.
  [[nodiscard]] const std::shared_ptr<const Route>& get() const noexcept { return route_; }

 private:
  RouteFilter filter_;
  std::shared_ptr<const Route> route_;
};

}  // namespace heddle::verbs
