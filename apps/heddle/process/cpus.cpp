#include "process/cpus.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>
#include <vector>

#include "common/text.hpp"

namespace heddle::app {

namespace {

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

std::vector<int> cores_first(const std::vector<int>& cpus) {
  std::set<std::string> seen;
  std::vector<int> firsts;
  std::vector<int> siblings;
  for (const int cpu : cpus) (seen.insert(core_of(cpu)).second ? firsts : siblings).push_back(cpu);
  firsts.insert(firsts.end(), siblings.begin(), siblings.end());
  return firsts;
}

}  // namespace

std::vector<int> allowed_cpus() {
  cpu_set_t set;
  std::vector<int> cpus;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

void stop_spinning(Settings& settings) {
  if (is_default(settings, "wait.spin")) settings.set("wait.spin", "0ns", "more threads than CPUs");
}

std::vector<int> place_threads(Settings& settings, std::size_t threads, std::vector<int> wanted) {
  const std::vector<int> offered = wanted.empty() ? cores_first(allowed_cpus()) : std::move(wanted);
  if (offered.empty()) {
    note("cannot tell which CPUs are allowed, so the two sides are not pinned");
    return {};
  }
  std::vector<int> cpus;
  while (cpus.size() < threads) cpus.push_back(offered[cpus.size() % offered.size()]);
  if (const std::size_t distinct = std::set(cpus.begin(), cpus.end()).size(); distinct < threads) {
    note(fmt::format("{} threads share only {}, so timings include switching between them", threads,
                     distinct == 1 ? "one CPU" : fmt::format("{} CPUs", distinct)));
    stop_spinning(settings);
  }
  return cpus;
}

void pin_to(int cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) note(fmt::format("cannot pin to CPU {}; running unpinned", cpu));
}

}  // namespace heddle::app
