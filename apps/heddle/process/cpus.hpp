#pragma once

#include <cstddef>
#include <vector>

#include "heddle/settings.hpp"

namespace heddle::app {

/// Those that this process may use. Empty if it cannot tell.
std::vector<int> allowed_cpus();

/// Turns spinning off unless the user chose it, since a thread that spins keeps another on its CPU from answering.
void stop_spinning(Settings& settings);

/// A CPU for each thread: from `wanted` in turn, or else from those allowed, on different cores as far as it can. If
/// some must share one, it says so and stops spinning.
std::vector<int> place_threads(Settings& settings, std::size_t threads, std::vector<int> wanted = {});

/// Pins the calling thread, and those that it starts later.
void pin_to(int cpu);

}  // namespace heddle::app
