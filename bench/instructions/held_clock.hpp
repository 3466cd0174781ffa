#pragma once

namespace heddle::bench {

/// While one lives, the monotonic clocks are still read, but stand still. A worker does some chores by the clock.
/// Valgrind and the software NIC take a thousand times as long as a real run, and would multiply those chores likewise.
class HeldClock {
 public:
  HeldClock();
  HeldClock(const HeldClock&) = delete;
  HeldClock& operator=(const HeldClock&) = delete;
  ~HeldClock();

  /// Moves the clocks on a little, for whatever waits for a chore.
  static void step();
};

}  // namespace heddle::bench
