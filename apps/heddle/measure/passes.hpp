/// The client's side of a pass, whatever the test.
#pragma once

#include <span>

#include "measure/runner.hpp"

namespace heddle::app {

/// One thread's part in a result, the server's iterations included.
struct ThreadResult {
  Tally tally;
  CpuUse cpu;
  GpuPath server_path = GpuPath::none;
};

/// Returns once the server is ready for `run_pass`.
void begin_pass(Runner& runner, std::uint64_t size);
ThreadResult run_pass(Runner& runner, const Pass& pass);

/// Runs ever longer passes for the plan's time, and returns the one that is to be timed.
Pass warm_up(Runner& runner, std::uint64_t size, Progress& progress);

Result sum_up(const Plan& plan, std::uint64_t size, std::span<const ThreadResult> shares);

}  // namespace heddle::app
