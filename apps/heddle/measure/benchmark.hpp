#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "measure/histogram.hpp"
#include "measure/pacer.hpp"
#include "measure/plan.hpp"
#include "measure/report.hpp"

namespace heddle::app {

class Runner;

/// What one thread of the client has done in a pass.
struct Tally {
  std::uint64_t iterations = 0;
  Clock::time_point start;
  std::optional<Clock::time_point> end;  ///< Without it, the pass lasts until the server says that it is done.
  std::optional<Histogram> samples;      ///< Of whole iterations, in nanoseconds.
};

/// A test, such as pingpong. The client and the server do all that tests have in common.
struct Benchmark {
  std::string_view name;
  std::uint64_t default_size;
  /// It keeps many transfers under way. So it takes -t, -q, -b and any --buffers, and counts registrations.
  bool streams;
  /// The server never needs more than the client.
  Layouts (*layouts)(const Plan& plan, Role role);
  /// The client's part in a pass. It starts when the server is ready, and ends each connection's flow.
  Tally (*drive)(Runner& runner, const Pass& pass);
  /// The server's part, which sends `ready`. Returns how many iterations of its own it made.
  std::uint64_t (*serve)(Runner& runner, std::uint64_t size);

  /// Why that side cannot run the plan, or nothing if it can.
  [[nodiscard]] std::optional<std::string> reason_to_refuse(const Plan& plan, Role role,
                                                            std::uint64_t max_memory) const;
};

}  // namespace heddle::app
