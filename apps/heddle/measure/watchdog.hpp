#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "heddle/status.hpp"

namespace heddle::app {

/// Ends the process, as a failed run, when nothing has moved for too long. It has a thread of its own, because a
/// deadline on a wait would miss a provider that is stuck inside a call.
class Watchdog {
 public:
  using StallHandler = std::function<void(const Status&)>;

  /// `on_stall` runs on the watchdog's thread, just before the process ends. Unless `is_fatal`, only the watch does.
  Watchdog(double seconds, StallHandler on_stall, bool is_fatal = true);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Something has moved. Also ends a pause.
  void feed() noexcept { enter(State::moving); }
  /// Feeds, and names what comes next for the error: "connecting to node1:18615".
  void begin(std::string activity);
  /// What follows may rightly take any time, until the next `feed`.
  void pause() noexcept { enter(State::paused); }

  /// From now on it waits this much longer.
  void allow(double seconds) noexcept { allowance_ = seconds; }

  [[nodiscard]] const StallHandler& on_stall() const { return on_stall_; }

 private:
  enum class State { moving, idle, paused };

  /// Threads that share a watchdog must not fight over its cache line.
  void enter(State state) noexcept {
    if (state_.load(std::memory_order_relaxed) != state) state_.store(state, std::memory_order_relaxed);
  }
  void watch(double seconds, bool is_fatal);

  std::atomic<State> state_ = State::moving;
  std::atomic<double> allowance_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::string activity_ = "loading providers";
  bool stopping_ = false;
  StallHandler on_stall_;
  std::thread thread_;
};

}  // namespace heddle::app
