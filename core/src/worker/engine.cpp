#include "worker/engine.hpp"

#include <algorithm>

#include "connection/lobby.hpp"
#include "connection/setup_queue.hpp"

namespace heddle::detail {
namespace {

// A message that arrives while a wait reads the time is seen that much later.
constexpr unsigned turns_between_times = 16;
/// In place of the time to sleep at, while the spin has not begun.
constexpr Clock::time_point busy{};
constexpr std::chrono::milliseconds longest_wait_that_spins{10};
constexpr std::chrono::milliseconds longest_wait{1000};
constexpr auto after_anything = [](bool was_busy) { return was_busy; };

}  // namespace

Engine::Engine(std::shared_ptr<Environment> context, std::string device)
    : WorkerParts(std::move(context), std::move(device)) {
  setup = std::make_shared<SetupQueue>(reactor, log);
  reactor.add(setup);
  const auto own = std::make_shared<Lobby>(*this);
  reactor.add(own);
  lobby = own;
}

Rail& Engine::add_rail(Transport transport) {
  activity.request_turn();
  return poller.add_rail(std::move(transport), [this](Rail& rail) { sleeper.wake_for(rail.wait_descriptor()); });
}

void Engine::shut_down() noexcept {
  const Status cause(Code::cancelled, "the worker was destroyed");
  completions.close(cause);
  reactor.shut_down(cause);
  lobby.reset();
  shutdown.cancel(cause);
  for (Exposure& region : regions) region.end_access();
  activity.request_turn();
  pipelines.finish();
  poller.close();
  matcher.close(cause);
  matcher.drop_messages();
  // Last, because a callable's destructor is the caller's code, and may use any handle.
  promises.shut_down(cause);
  handlers.shut_down();
  store.trim();
  completions.drop_callbacks();
  inbox->close();
  sleeper.close();
  is_orphaned_ = activity.in_callback;
  if (!is_orphaned_) release();
}

std::size_t Engine::check_and_turn() noexcept {
  if (activity.in_callback) return 0;
  if (activity.is_armed()) [[unlikely]] {
    // Whatever woke the host, a control socket or a deadline included, is not to wait for the next tick.
    pacer_.hasten();
    activity.request_turn();
  }
  return turn(false);
}

std::size_t Engine::progress(std::size_t most) noexcept {
  if (activity.in_callback) return 0;
  const Ref<Engine> alive(this);
  const auto limit = [this](std::size_t value) {
    handlers.allow(most_ = value);
    poller.limit_batches(value);
  };
  limit(most);
  const std::size_t events = progress();
  limit(SIZE_MAX);
  return events;
}

/// The steps after the poll that run none of the caller's code. A spinning turn comes straight after an idle one.
[[gnu::always_inline]] inline std::size_t Engine::do_own_work(std::size_t events, bool is_spinning) noexcept {
  const bool is_timed = has_deadline();
  if ((events == 0 && !is_spinning) || (is_timed && !activity.is_poll_only()) || !pacer_.may_skip_clock()) {
    const Pacer::Due due = pacer_.read_clock(is_timed);
    if (due.tick) tidy();
    if (due.control) events += serve_control();
  }
  return scheduler.empty() ? events : events + scheduler.run();
}

[[gnu::always_inline]] inline std::size_t Engine::run_callers_code() noexcept {
  activity.in_callback = true;
  std::size_t count = handlers.are_due() ? handlers.run() : 0;
  if (completions.has_callbacks()) count += completions.run_callbacks(most_);
  if (inbox->has_waiting()) count += run_jobs();
  handlers.drop_retired();
  activity.in_callback = false;
  pacer_.read_clock_next();  // that code, or a handler in the poll, may have taken any time
  return count;
}

[[gnu::noinline]] std::size_t Engine::turn(bool is_spinning) noexcept {
  activity.in_callback = true;  // for the handlers
  std::size_t events = poller.poll_for_turn(matcher, handlers);
  activity.in_callback = false;
  if ((events != 0 || is_spinning) && activity.is_poll_only() && !inbox->has_waiting() && pacer_.may_skip_clock()) {
    return events;
  }
  events = do_own_work(events, is_spinning);
  if (activity.is_poll_only() && !inbox->has_waiting()) return events;
  activity.note_turn();
  events += run_callers_code();
  if (scheduler.empty() && !handlers.are_due() && !completions.has_callbacks()) activity.note_no_work_left();
  if (is_orphaned_) [[unlikely]] {
    is_orphaned_ = false;
    const Ref<Engine> the_workers(this, false);
  }
  return events;
}

[[gnu::noinline]] std::size_t Engine::serve_control() noexcept {
  const std::size_t served = reactor.run();
  pacer_.note_control(served != 0);
  if (completions.timers.empty()) return served;
  const Clock::time_point now = Clock::now();
  if (!completions.timers.any_is_due(now)) return served;
  // The time may have run out while our own caller was busy, with the answer waiting here.
  poller.poll_until_empty();
  scheduler.run();
  return served + completions.expire(now);
}

[[gnu::noinline]] std::size_t Engine::run_jobs() noexcept {
  // Only those that wait now, so that a job which posts another cannot starve polling.
  const std::size_t most = std::min(most_, inbox->waiting());
  std::size_t count = 0;
  for (Job job{}; count < most && !completions.is_closed() && inbox->take(job); ++count) {
    try {
      job.finish(job.storage, true);
    } catch (...) {
      log.write(LogLevel::error, "an exception left a posted job: {}", current_failure().message());
    }
  }
  return count;
}

/// `is_done` is told whether the last turn did anything or a signal ended the last sleep, which is also the result.
template <class Done>
bool Engine::turn_until(Done is_done, Clock::time_point deadline, bool runs_callbacks,
                        Clock::time_point sleep_at) noexcept {
  const Ref<Engine> alive(this);
  if (activity.is_armed()) activity.request_turn();
  const bool is_bounded = deadline != Clock::time_point::max();
  Clock::time_point yield_at = busy;
  unsigned idle_turns = 0;
  bool idle = true;
  while (!is_done(!idle)) {
    const bool is_spinning = idle_turns != 0;
    idle = (runs_callbacks ? turn(is_spinning) : do_own_work(poller.poll(), is_spinning)) == 0;
    idle_turns = idle ? idle_turns + 1 : 0;
    if (!idle) sleep_at = yield_at = busy;
    if (idle ? idle_turns % turns_between_times != 1 : !is_bounded) continue;
    const Clock::time_point now = Clock::now();
    if (now >= deadline) break;
    if (!idle) continue;
    if (sleep_at == busy) sleep_at = now + tuning.spin;
    if (yield_at == busy) yield_at = now + Yielder::interval;
    if (now < std::min(sleep_at, yield_at) || is_done(false)) continue;
    if (now < sleep_at && yielder_.yield(now)) {
      yield_at = now + Yielder::interval;
      continue;
    }
    const Sleeper::Waking waking = sleeper.sleep(deadline, runs_callbacks);
    if (waking != Sleeper::Waking::data) pacer_.hasten();
    idle = waking != Sleeper::Waking::signal;
    idle_turns = 0;
  }
  return !idle;
}

void Engine::drive(const Request& request, Clock::time_point deadline, bool runs_callbacks) noexcept {
  // A callback may drop the handle that is being waited on, after which the request is someone else's.
  const auto is_over = [&request, id = request.id](bool) { return request.has_ended() || request.id != id; };
  turn_until(is_over, deadline, runs_callbacks, busy);
}

Status Engine::wait(std::chrono::nanoseconds limit) noexcept {
  if (activity.in_callback) return Status(Code::would_deadlock);
  if (limit != no_timeout)
    return Status(turn_until(after_anything, from_now(limit), true, busy) ? Code::ok : Code::pending);
  wait_without_limit();
  return {};
}

/// Only a sleep shows that a signal's handler has run. One that ran during the spin, just before the call or on another
/// thread leaves no trace, and to block signals meanwhile would cost system calls, and block them in the caller's
/// handlers too. So this returns now and then, for the caller to look at its flag: soon after a spin, and then seldom.
void Engine::wait_without_limit() noexcept {
  const Ref<Engine> alive(this);
  Clock::time_point spin_end = std::exchange(spin_end_, busy);
  if (progress() != 0) return;
  const Clock::time_point now = Clock::now();
  const bool spins = spin_end == busy || now < spin_end;
  if (spin_end == busy) spin_end = now + tuning.spin;
  if (!turn_until(after_anything, now + (spins ? longest_wait_that_spins : longest_wait), true, spin_end))
    spin_end_ = spin_end;
}

}  // namespace heddle::detail
