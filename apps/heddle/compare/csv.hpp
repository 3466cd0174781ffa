#pragma once

#include <string>

#include "compare/comparison.hpp"

namespace heddle::app {

/// CSV: a record for each contender, test and size, and then one for each contender that was skipped or failed.
std::string comparison_csv(const Comparison& comparison);

}  // namespace heddle::app
