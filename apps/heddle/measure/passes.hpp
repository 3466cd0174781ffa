/// The client's side of a pass, whatever the test.
#pragma once

#include <span>

#include "measure/lane.hpp"

namespace heddle::app {

/// One thread's part in a result, the server's iterations included.
struct Share {
  Tally tally;
  CpuUse cpu;
};

/// Returns once the server is ready for `run_pass`.
void begin_pass(Lane& lane, std::uint64_t size);
Share run_pass(Lane& lane, const Pass& pass);

/// Runs ever longer passes for the plan's time, and returns the one that is to be timed.
Pass warm_up(Lane& lane, std::uint64_t size, Gauge& gauge);

Result sum_up(const Plan& plan, std::uint64_t size, std::span<const Share> shares);

}  // namespace heddle::app
