#pragma once

#include <functional>

#include "measure/benchmark.hpp"
#include "measure/setup.hpp"
#include "measure/watchdog.hpp"

namespace heddle::app {

/// Who follows a client's run. The calls come from its first thread, and may take any time.
struct RunObserver {
  /// Sees the report once connected, and again each time that it gains a result.
  std::function<void(const Report&)> on_progress;
  /// Called once for each size, between its warm-up and its timed pass.
  std::function<void()> before_timing;
  Progress* progress = nullptr;
};

/// Dials a server and measures each size of the plan, or as many as it can before Ctrl-C.
Report run_client(const Benchmark& benchmark, const Plan& plan, const Setup& setup, Watchdog& watchdog,
                  const RunObserver& observer = {});

}  // namespace heddle::app
