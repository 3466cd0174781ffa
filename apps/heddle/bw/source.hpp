#pragma once

#include "measure/runner.hpp"

namespace heddle::app {

/// The active end of a pass of `bw`. Keeps the plan's depth of transfers under way on each connection until the pacer
/// gives no more. Returns when they have all ended, and puts have landed.
void stream_out(Runner& runner, Pacer& pacer);

}  // namespace heddle::app
