#pragma once

#include "compare/comparison.hpp"

namespace heddle::app {

std::string table(const Comparison& comparison);

}  // namespace heddle::app
