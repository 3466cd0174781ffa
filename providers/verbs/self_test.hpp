// The direct path relies on layouts that a newer card or library could change, so it proves itself before use.
// `heddle doctor` gives the generic path the same test. Memory windows, which few programs use, are tested on both.
#pragma once

#include "table.hpp"

namespace heddle::verbs {

/// Connects a queue pair to itself, posts each kind of WQE, sleeps for the completions and checks every byte. If it
/// throws `Failure`, the transport is closed.
void run_self_test(OpenPath& path, bool on_demand = false);

/// Likewise binds a memory window, reads or writes through it, and invalidates it.
void run_window_test(OpenPath& path);

}  // namespace heddle::verbs
