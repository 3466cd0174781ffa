#pragma once

#include <cstdint>
#include <string>

#include "heddle/settings.hpp"
#include "measure/plan.hpp"

namespace heddle::app {

/// What one side decides for itself, unlike the plan.
struct Setup {
  Settings settings;
  std::string host;  ///< What a client dials.
  std::string bind;  ///< The local address. Empty for any.
  std::uint16_t port = 0;
  double timeout = 20;  ///< Seconds in which something must move.
  std::uint64_t max_memory = default_max_memory;
};

}  // namespace heddle::app
