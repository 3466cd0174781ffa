#pragma once

#include <functional>

#include "heddle/listener.hpp"
#include "measure/benchmark.hpp"
#include "measure/setup.hpp"
#include "measure/watchdog.hpp"

namespace heddle::app {

/// Serves one client, and returns what that measured. A client whose plan is for another test or beyond the limits is
/// refused with the reason, and the wait goes on. `on_listening` may pause the watchdog for that wait.
Report run_server(const Benchmark& benchmark, const Setup& setup, Watchdog& watchdog,
                  const std::function<void(const Listener&)>& on_listening);

}  // namespace heddle::app
