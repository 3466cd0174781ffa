#pragma once

#include <functional>

#include "measure/benchmark.hpp"
#include "measure/setup.hpp"
#include "measure/watchdog.hpp"

namespace heddle::app {

/// Sees the report once connected, and again each time that it gains a result.
using ReportHandler = std::function<void(const Report&)>;

/// Dials a server and measures each size of the plan.
Report run_client(const Benchmark& benchmark, const Plan& plan, const Setup& setup, Watchdog& watchdog,
                  const ReportHandler& on_progress = {});

}  // namespace heddle::app
