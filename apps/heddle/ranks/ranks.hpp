#pragma once

#include <functional>

#include "cli/run_options.hpp"
#include "ranks/outcome.hpp"
#include "ranks/world.hpp"

namespace heddle::app {

/// This rank's part in a pattern. Rank 0 prints the results, and its exit status, which this returns, speaks for all.
int run_pattern(const Benchmark& benchmark, Pattern pattern, const RunOptions& options);

}  // namespace heddle::app
