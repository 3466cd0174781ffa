#include "process/cpus.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "common/text.hpp"

namespace heddle::app {

namespace {

std::vector<int> allowed_cpus() {
  cpu_set_t set;
  std::vector<int> cpus;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

/// The same text for all the hardware threads of one core.
std::string core_of(int cpu) {
  std::string siblings;
  std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
  return siblings;
}

bool is_default(const Settings& settings, std::string_view key) {
  const auto& entries = settings.entries();
  return std::any_of(entries.begin(), entries.end(),
                     [key](const Settings::Entry& entry) { return entry.key == key && entry.origin == "default"; });
}

}  // namespace

CpuPair place_sides(Settings& settings) {
  const std::vector<int> cpus = allowed_cpus();
  if (cpus.empty()) {
    note("cannot tell which CPUs are allowed, so the two sides are not pinned");
    return {};
  }
  if (cpus.size() == 1) {
    note("only one CPU is allowed, so the two sides share it and timings include switching between them");
    if (is_default(settings, "wait.spin")) settings.set("wait.spin", "0ns", "--local on one CPU");
    return {cpus[0], cpus[0]};
  }
  const std::string first_core = core_of(cpus[0]);
  const auto other = std::find_if(cpus.begin() + 1, cpus.end(), [&](int cpu) { return core_of(cpu) != first_core; });
  return {cpus[0], other != cpus.end() ? *other : cpus[1]};
}

void pin_to(int cpu) {
  if (cpu == any_cpu) return;
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) note(fmt::format("cannot pin to CPU {}; running unpinned", cpu));
}

}  // namespace heddle::app
