#pragma once

#include <chrono>

#include "common/descriptor.hpp"

namespace heddle::unruly {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

/// A timer beside the inner provider's descriptor, which wakes the core when something that was held back is due.
class Alarm {
 public:
  /// There is no timer if that descriptor is nested too deeply for another epoll set.
  explicit Alarm(int inner);

  /// The one to sleep on.
  [[nodiscard]] int descriptor() const { return epoll_ ? epoll_.get() : inner_; }
  /// Also silences it. `Time::max()` means never. Returns whether a sleeper will be woken in time.
  bool set(Time next);

 private:
  int inner_;
  Descriptor epoll_;
  Descriptor timer_;
};

}  // namespace heddle::unruly
