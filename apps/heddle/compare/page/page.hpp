#pragma once

#include <string>

#include "compare/comparison.hpp"

namespace heddle::app {

/// One HTML page that needs nothing else. Pages are passed around, so it has no timing of an emulated device.
std::string page(const Comparison& comparison);

}  // namespace heddle::app
