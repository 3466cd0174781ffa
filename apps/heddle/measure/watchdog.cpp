#include "measure/watchdog.hpp"

#include <fmt/core.h>

#include <chrono>
#include <cstdlib>

namespace heddle::app {

Watchdog::Watchdog(double seconds, std::function<void(const Status&)> last_words)
    : thread_([this, seconds, speak = std::move(last_words)] { watch(seconds, speak); }) {}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Watchdog::watch(double seconds, const std::function<void(const Status&)>& last_words) {
  // Counting looks, and not time, forgives a process that was suspended and resumed.
  constexpr int looks = 10;
  const std::chrono::duration<double> interval(seconds / looks);
  std::unique_lock lock(mutex_);
  for (int missed = 0; missed < looks;) {
    if (wake_.wait_for(lock, interval, [this] { return stopping_; })) return;
    State seen = State::fed;
    state_.compare_exchange_strong(seen, State::hungry, std::memory_order_relaxed);
    missed = seen == State::hungry ? missed + 1 : 0;
  }
  last_words({Code::timed_out, fmt::format("nothing has moved for {} s: the peer or the provider is stuck. If one "
                                           "transfer can take that long, raise --timeout",
                                           seconds)});
  std::_Exit(EXIT_FAILURE);
}

}  // namespace heddle::app
