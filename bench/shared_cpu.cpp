// The round trip of two threads that wait for each other, with a CPU each or one between them, and beside a thread that
// computes.
//
// Usage: shared-cpu PROVIDER
#include <sched.h>

#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

#include "pair.hpp"

namespace {

using heddle::bench::require;
using heddle::bench::Side;
using Clock = std::chrono::steady_clock;

constexpr heddle::Tag last_trip = 1;

std::vector<int> allowed_cpus() {
  cpu_set_t set{};
  require(::sched_getaffinity(0, sizeof set, &set) == 0, "cannot tell which CPUs are allowed");
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

/// The threads that this one starts stay there too.
void move_to(int cpu) {
  cpu_set_t set{};
  CPU_SET(cpu, &set);
  require(::sched_setaffinity(0, sizeof set, &set) == 0, "cannot choose a CPU");
}

/// The client, and any thread that computes, run where the caller does.
double microseconds_a_trip(const char* provider, int server_cpu, bool has_rival) {
  const std::jthread rival([&](const std::stop_token& stop) {
    while (has_rival && !stop.stop_requested()) {
    }
  });
  const auto echo = [&](Side& side) {
    move_to(server_cpu);
    for (heddle::Tag tag = 0; tag != last_trip;) {
      tag = side.peer.recv(heddle::any_tag, {}).get().tag;
      side.peer.send(tag, {}).get();
    }
  };
  constexpr std::chrono::microseconds length(600'000);
  double trips = 0;
  const auto call = [&](Side& side) {
    const Clock::time_point end = Clock::now() + length;
    for (heddle::Tag tag = 0; tag != last_trip; ++trips) {
      tag = Clock::now() < end ? 0 : last_trip;
      side.peer.send(tag, {}).get();
      side.peer.recv(tag, {}).get();
    }
  };
  heddle::bench::run_pair(heddle::Settings().set("provider", provider), echo, call);
  return static_cast<double>(length.count()) / trips;
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc == 2, "usage: shared-cpu PROVIDER");
  const std::vector<int> cpus = allowed_cpus();
  require(cpus.size() >= 2, "it needs two CPUs");
  move_to(cpus[0]);
  for (const bool shares : {false, true}) {
    for (const bool has_rival : {false, true}) {
      std::printf("%-10s %-30s %8.2f us\n", shares ? "one CPU" : "a CPU each",
                  has_rival ? "beside a thread that computes" : "",
                  microseconds_a_trip(argv[1], cpus[shares ? 0 : 1], has_rival));
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "shared-cpu: %s\n", error.what());
  return 1;
}
