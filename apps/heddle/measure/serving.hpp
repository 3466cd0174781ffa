#pragma once

#include <optional>

#include "measure/gpu.hpp"
#include "measure/runner.hpp"

namespace heddle::app {

/// The server's side of one thread of a run, from its first connection on. The first thread ends with the client's
/// report. If it `is_paced`, the client may take any time between passes. Throws `Error`.
std::optional<Report> serve_thread(Runner& runner, std::uint64_t thread, bool is_paced, int gpu, GpuRuns& gpu_runs);

}  // namespace heddle::app
