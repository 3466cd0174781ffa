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
  /// `last_words` runs on the watchdog's thread, just before the process ends.
  Watchdog(double seconds, std::function<void(const Status&)> last_words);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Something has moved. Also ends a pause.
  void feed() noexcept { state_.store(State::fed, std::memory_order_relaxed); }
  /// Feeds, and names what comes next for the error: "connecting to node1:18615".
  void begin(std::string activity);
  /// What follows may rightly take any time, until the next `feed`.
  void pause() noexcept { state_.store(State::paused, std::memory_order_relaxed); }

 private:
  enum class State { fed, hungry, paused };

  void watch(double seconds, const std::function<void(const Status&)>& last_words);

  std::atomic<State> state_ = State::fed;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::string activity_ = "loading providers";
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace heddle::app
