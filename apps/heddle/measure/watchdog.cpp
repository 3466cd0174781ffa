#include "measure/watchdog.hpp"

#include <fmt/core.h>

#include <chrono>
#include <cstdlib>

namespace heddle::app {

Watchdog::Watchdog(double seconds, StallHandler on_stall, bool is_fatal)
    : on_stall_(std::move(on_stall)), thread_([this, seconds, is_fatal] { watch(seconds, is_fatal); }) {}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Watchdog::begin(std::string activity) {
  const std::lock_guard lock(mutex_);
  activity_ = std::move(activity);
  feed();
}

void Watchdog::watch(double seconds, bool is_fatal) {
  // Counting looks, and not time, forgives a process that was suspended and resumed.
  constexpr int looks = 10;
  const std::chrono::duration<double> interval(seconds / looks);
  std::unique_lock lock(mutex_);
  for (std::int64_t missed = 0; static_cast<double>(missed - looks) * interval.count() < allowance_;) {
    if (wake_.wait_for(lock, interval, [this] { return stopping_; })) return;
    State seen = State::moving;
    state_.compare_exchange_strong(seen, State::idle, std::memory_order_relaxed);
    missed = seen == State::idle ? missed + 1 : 0;
  }
  on_stall_({Code::timed_out, fmt::format("nothing has moved for {} s while {}: the peer, the network or the provider "
                                          "is stuck. If it is only slow, raise --timeout",
                                          seconds, activity_)});
  if (is_fatal) std::_Exit(EXIT_FAILURE);
}

}  // namespace heddle::app
