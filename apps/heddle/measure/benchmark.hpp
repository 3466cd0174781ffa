#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string_view>

#include "measure/plan.hpp"
#include "measure/report.hpp"

namespace heddle::app {

class Session;

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// One stretch of transfers of one size.
struct Pass {
  std::uint64_t size = 0;
  std::uint64_t iterations = UINT64_MAX;
  double seconds = 0;       ///< When to stop posting, if not 0.
  std::uint64_t burst = 1;  ///< How many transfers may go by between two looks at the clock.
};

/// Hands out the iterations of a pass, and times it from its own construction.
class Pacer {
 public:
  explicit Pacer(const Pass& pass) : pass_(pass) {}

  /// How many transfers to make next: at most `most`, and 0 once the pass is over.
  std::uint64_t take(std::uint64_t most) {
    if (pass_.seconds > 0 && taken_ > 0 && elapsed() >= pass_.seconds) return 0;
    const std::uint64_t count = std::min(most, pass_.iterations - taken_);
    taken_ += count;
    return count;
  }

  [[nodiscard]] std::uint64_t taken() const { return taken_; }
  [[nodiscard]] double elapsed() const { return Seconds(Clock::now() - start_).count(); }

 private:
  Pass pass_;
  std::uint64_t taken_ = 0;
  Clock::time_point start_ = Clock::now();
};

/// A test, such as pingpong. The client and the server do all that tests have in common.
struct Benchmark {
  std::string_view name;
  std::uint64_t default_size;
  bool has_depth;
  /// It takes --buffers, and its results count registrations.
  bool has_buffers;
  /// The server never needs more than the client.
  Layout (*layout)(const Plan& plan, Role role);
  /// The client's part in a pass. It starts when the server is ready, and sends `stop`.
  Result (*drive)(Session& session, const Pass& pass);
  /// The server's part. It sends `ready`, and leaves no receive posted after `stop`.
  void (*serve)(Session& session, std::uint64_t size);
};

}  // namespace heddle::app
