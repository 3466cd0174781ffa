#pragma once

#include "heddle/settings.hpp"

namespace heddle::app {

inline constexpr int any_cpu = -1;

struct CpuPair {
  int client = any_cpu;
  int server = any_cpu;
};

/// Picks two of the CPUs that this process may use, on different cores if it can. With only one, it turns spinning off
/// in `settings` unless the user chose it, since a side that spins would keep the other from answering.
CpuPair place_sides(Settings& settings);

/// Pins the calling thread, and those that it starts later.
void pin_to(int cpu);

}  // namespace heddle::app
