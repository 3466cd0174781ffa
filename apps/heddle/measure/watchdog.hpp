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
  using Words = std::function<void(const Status&)>;

  /// `last_words` runs on the watchdog's thread, just before the process ends. Unless `is_fatal`, only the watch does.
  Watchdog(double seconds, Words last_words, bool is_fatal = true);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Something has moved. Also ends a pause.
  void feed() noexcept { enter(State::fed); }
  /// Feeds, and names what comes next for the error: "connecting to node1:18615".
  void begin(std::string activity);
  /// What follows may rightly take any time, until the next `feed`.
  void pause() noexcept { enter(State::paused); }

  /// From now on it waits this much longer.
  void allow(double seconds) noexcept { allowance_ = seconds; }

  [[nodiscard]] const Words& last_words() const { return last_words_; }

 private:
  enum class State { fed, hungry, paused };

  /// Threads that share a watchdog must not fight over its cache line.
  void enter(State state) noexcept {
    if (state_.load(std::memory_order_relaxed) != state) state_.store(state, std::memory_order_relaxed);
  }
  void watch(double seconds, bool is_fatal);

  std::atomic<State> state_ = State::fed;
  std::atomic<double> allowance_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::string activity_ = "loading providers";
  bool stopping_ = false;
  Words last_words_;
  std::thread thread_;
};

}  // namespace heddle::app
