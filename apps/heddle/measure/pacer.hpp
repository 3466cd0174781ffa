#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>

#include "process/interrupt.hpp"

namespace heddle::app {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// How a client is getting on. Any thread may use it.
struct Progress {
  std::atomic<std::uint64_t> posted = 0;  ///< In this pass.
  std::atomic<bool> is_warming_up = false;
  std::atomic<bool> has_failed = false;  ///< One thread has, so the others should stop.

  [[nodiscard]] bool should_stop() const { return has_failed.load(std::memory_order_relaxed) || is_interrupted(); }
};

/// One thread's stretch of transfers of one size.
struct Pass {
  static constexpr std::uint64_t endless = std::uint64_t{1} << 55;

  std::uint64_t size = 0;
  std::uint64_t iterations = endless;  ///< Over all its connections.
  double seconds = 0;                  ///< When to stop posting, if not 0.
  std::uint64_t burst = 1;             ///< How many transfers may go by between two looks at the clock.
  Progress* progress = nullptr;
};

/// Hands out the iterations of a pass, and times it from its own construction.
class Pacer {
 public:
  explicit Pacer(const Pass& pass) : pass_(pass) {}

  /// How many transfers to make next: at most `most`, and 0 once the pass is over.
  std::uint64_t take(std::uint64_t most) {
    if (taken_ > 0 && is_cut_short()) return 0;
    const std::uint64_t count = std::min(most, pass_.iterations - taken_);
    taken_ += count;
    if (pass_.progress) pass_.progress->posted.fetch_add(count, std::memory_order_relaxed);
    return count;
  }
  /// For a caller that had more to prepare.
  void restart() { start_ = Clock::now(); }
  void stop() { pass_.iterations = taken_; }

  [[nodiscard]] const Pass& pass() const { return pass_; }
  [[nodiscard]] std::uint64_t taken() const { return taken_; }
  [[nodiscard]] Clock::time_point start() const { return start_; }

 private:
  [[nodiscard]] bool is_cut_short() const {
    return (pass_.progress && pass_.progress->should_stop()) ||
           (pass_.seconds > 0 && Seconds(Clock::now() - start_).count() >= pass_.seconds);
  }

  Pass pass_;
  std::uint64_t taken_ = 0;
  Clock::time_point start_ = Clock::now();
};

/// How busy the calling thread has been since this was made.
class CpuMeter {
 public:
  [[nodiscard]] double percent() const {
    const Seconds used = thread_time() - used_;
    return 100 * (used / std::max<Seconds>(Clock::now() - start_, used));
  }

 private:
  static std::chrono::nanoseconds thread_time() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  Clock::time_point start_ = Clock::now();
  std::chrono::nanoseconds used_ = thread_time();
};

}  // namespace heddle::app
