#include "measure/waiter.hpp"

#include <poll.h>
#include <sched.h>

#include <string>

namespace heddle::app {

void sleep_on(Worker& worker) {
  pollfd watched{worker.descriptor(), POLLIN, 0};
  if (worker.arm()) poll(&watched, 1, -1);
}

Waiter::Waiter(Worker& worker, const Settings& settings, bool sleeps_at_once)
    : worker_(&worker),
      spin_(sleeps_at_once ? 0 : std::stoll(settings.get("wait.spin"))),
      sleeps_at_once_(sleeps_at_once) {}

void Waiter::take_turn(Idleness& idleness) {
  // A message that arrives while the clock is read is seen that much later.
  constexpr unsigned turns_between_times = 16;
  // An answer that takes longer may be held up by our spinning, and is hardly delayed by a system call.
  constexpr std::chrono::microseconds yield_after(10);
  if (idleness.should_sleep) sleep_on(*worker_);
  if (worker_->progress() != 0) {
    idleness = {};
  } else if (idleness.turns++ % turns_between_times == 0) {
    const Clock::time_point now = Clock::now();
    if (idleness.turns == 1) idleness.since = now;
    idleness.should_sleep = now - idleness.since >= spin_;
    if (!idleness.should_sleep && now - idleness.since >= yield_after) sched_yield();
  }
}

}  // namespace heddle::app
