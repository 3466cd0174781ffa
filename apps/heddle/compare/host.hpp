#pragma once

#include <string>

#include "compare/comparison.hpp"
#include "heddle/settings.hpp"

namespace heddle::app {

/// What this host does not tell is left out. So are the settings that name files, since reports are passed around.
HostFacts describe_this_host(const Settings& settings);

/// Such as "2026-01-31T09:30:00Z".
std::string utc_now();

}  // namespace heddle::app
