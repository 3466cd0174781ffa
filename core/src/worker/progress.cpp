// One turn of a worker, and waiting. Sleeping is in sleep.cpp.
#include <algorithm>
#include <ctime>

#include "heddle/worker.hpp"
#include "protocol/fast_path.hpp"
#include "worker/engine.hpp"
#include "worker/transport.hpp"

namespace heddle::detail {
namespace {

// A handshake or a close takes several trips, each of which would otherwise wait for the next clock tick.
constexpr unsigned looks_after_control_traffic = 128;
constexpr int most_blind_turns = 31;
// A message that arrives while a wait reads the time is seen that much later.
constexpr unsigned turns_between_times = 16;

/// Changes every few milliseconds, and costs no system call.
long coarse_tick() noexcept {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace

[[gnu::always_inline]] inline std::size_t Engine::calm_turn(Turn turn) noexcept {
  const std::size_t count = transports_.front().fetch(events_, turn.max_events);
  if (count != 1) [[unlikely]]
    return take_batch(count, turn);
  // A lone message is the one whose latency shows, and it is spared the loop.
  if (Transport::take(events_[0]) && !inbox_->has_waiting() && --blind_turns_ >= 0) [[likely]]
    return 1;
  return after_polling(1, turn);
}

[[gnu::noinline]] std::size_t Engine::take_batch(std::size_t count, Turn turn) noexcept {
  if (count != 0) Transport::take_all({events_.data(), count});
  return after_polling(count, turn);
}

[[gnu::noinline]] std::size_t Engine::full_turn(Turn turn) noexcept {
  std::size_t events = 0;
  for (Transport& transport : transports_) events += transport.poll(turn.max_events);
  return after_polling(events, turn);
}

[[gnu::always_inline]] inline std::size_t Engine::progress(std::size_t max_events) noexcept {
  if (mood_ != Mood::calm) [[unlikely]]
    return progress_with_care(max_events);
  return calm_turn({max_events});
}

[[gnu::noinline]] std::size_t Engine::progress_with_care(std::size_t max_events) noexcept {
  if (in_callback_) return 0;
  if (mood_ == Mood::armed) {
    // Whatever woke the host, a control socket or a deadline included, is not to wait for the next tick.
    hasten_look();
    disturb();
  }
  return full_turn({max_events});
}

/// Reading the clock would cost a message as much as its matching does, so busy turns mostly go blind.
[[gnu::noinline]] std::size_t Engine::after_polling(std::size_t events, Turn turn) noexcept {
  if ((events == 0 && !turn.is_spinning) || (mood_ != Mood::calm && has_deadline())) blind_turns_ = 0;
  const bool looks = --blind_turns_ < 0 && is_time_to_look();
  return looks || mood_ != Mood::calm || inbox_->has_waiting() ? finish_turn(events, turn, looks) : events;
}

[[gnu::noinline]] std::size_t Engine::finish_turn(std::size_t events, Turn turn, bool looks) noexcept {
  const EngineRef alive(*this);  // a callback may destroy the worker
  if (looks) events += look_at_control();
  if (!scheduled_.empty()) events += pump_channels();
  mood_ = Mood::unfinished;
  const std::size_t own_events = events;
  if (turn.runs_callbacks && handlers_.are_due()) events += run_handlers(turn.max_events);
  if (turn.runs_callbacks && !callbacks_.empty()) events += call_back(turn.max_events);
  if (turn.runs_callbacks && inbox_->has_waiting()) events += run_jobs(turn.max_events);
  if (events != own_events) blind_turns_ = 0;  // the caller's code may have taken any time
  if (mood_ == Mood::unfinished && may_be_calm()) mood_ = Mood::calm;
  return events;
}

bool Engine::may_be_calm() const noexcept {
  return !in_callback_ && scheduled_.empty() && !handlers_.are_due() && callbacks_.empty() && !transports_.empty() &&
         std::next(transports_.begin()) == transports_.end();
}

bool Engine::is_time_to_look() noexcept {
  const long tick = coarse_tick();
  const bool is_new_tick = std::exchange(last_look_, tick) != tick;
  if (is_new_tick) tidy_memory();
  const bool is_time = is_new_tick || eager_looks_ != 0;
  // Only turns that come faster than the ticks go blind, and none while anything has a deadline.
  blind_turns_ = is_time || has_deadline() ? 0 : most_blind_turns;
  return is_time;
}

std::size_t Engine::look_at_control() noexcept {
  const std::size_t served = reactor_.run();
  eager_looks_ = served != 0 ? looks_after_control_traffic : std::max(eager_looks_, 1U) - 1;
  return timers_.empty() ? served : served + expire_timers();
}

void Engine::hasten_look() noexcept {
  eager_looks_ = std::max(eager_looks_, 1U);
  blind_turns_ = 0;
}

void Engine::tidy_memory() noexcept {
  for (Transport& transport : transports_) transport.memory().tidy();
  store_.tidy();
}

void Engine::schedule(Channel& channel) noexcept {
  if (!is_in<Scheduled>(channel)) scheduled_.push_back(channel);
  disturb();
}

std::size_t Engine::pump_channels() noexcept {
  List<Channel, Scheduled> due;
  due.swap(scheduled_);
  std::size_t moved = 0;
  while (!due.empty()) {
    Channel& channel = due.front();
    due.pop_front();
    moved += channel.take_turn() ? 1 : 0;
  }
  return moved;
}

std::size_t Engine::run_handlers(std::size_t most) noexcept {
  in_callback_ = true;
  const std::size_t count = handlers_.run(most);
  in_callback_ = false;
  return count;
}

std::size_t Engine::call_back(std::size_t most) noexcept {
  // Only those that are due now, so that a callback which chains on itself cannot starve polling.
  due_callbacks_.swap(callbacks_);
  std::size_t count = 0;
  in_callback_ = true;
  for (; !due_callbacks_.empty() && count < most; ++count) {
    Request& request = due_callbacks_.front();
    due_callbacks_.pop_front();
    run_callback(request, home_ != nullptr);
  }
  in_callback_ = false;
  callbacks_.splice(callbacks_.begin(), due_callbacks_);
  return count;
}

void Engine::run_callback(Request& request, bool call) noexcept {
  const bool is_awaited = request.owner == Owner::awaiter;
  try {
    if (is_awaited) {
      const Resumption coroutine = *request.coroutine;
      forget_awaiter(&request);
      if (call) coroutine.resume(coroutine.frame);
    } else {
      if (request.is_flush && call) Fence::report(request.fence_entry);
      request.thunk(request.callable, call ? &request.status : nullptr, request.result);
    }
  } catch (...) {
    log().write(LogLevel::error, "an exception left a callback: {}", current_failure().message());
  }
  if (!is_awaited) recycle(request);
}

std::size_t Engine::run_jobs(std::size_t most) noexcept {
  // Likewise only those that wait now.
  most = std::min(most, inbox_->waiting());
  std::size_t count = 0;
  in_callback_ = true;
  for (Job job{}; count < most && home_ && inbox_->take(job); ++count) {
    try {
      job.finish(job.storage, true);
    } catch (...) {
      log().write(LogLevel::error, "an exception left a posted job: {}", current_failure().message());
    }
  }
  in_callback_ = false;
  return count;
}

/// `is_done` is told whether the last turn did anything, which is also the result.
template <class Done>
[[gnu::always_inline]] inline bool Engine::turn_until(Done is_done, Clock::time_point deadline,
                                                      bool run_callbacks) noexcept {
  const EngineRef alive(*this);
  if (mood_ == Mood::armed) disturb();
  const bool is_bounded = deadline != Clock::time_point::max();
  constexpr Clock::time_point busy{};
  Clock::time_point sleep_at = busy;
  Clock::time_point yield_at;
  unsigned idle_turns = 0;
  bool idle = true;
  while (!is_done(!idle)) {
    const Turn turn{SIZE_MAX, run_callbacks, idle_turns != 0};
    idle = (mood_ == Mood::calm ? calm_turn(turn) : full_turn(turn)) == 0;
    idle_turns = idle ? idle_turns + 1 : 0;
    if (!idle) sleep_at = busy;
    if (idle ? idle_turns % turns_between_times != 1 : !is_bounded) continue;
    const Clock::time_point now = Clock::now();
    if (now >= deadline) break;
    if (!idle) continue;
    if (sleep_at == busy) {
      sleep_at = now + tuning().spin;
      yield_at = now + Yielder::interval;
    }
    if (now < std::min(sleep_at, yield_at) || is_done(false)) continue;
    if (now < sleep_at && yielder_.yield(now)) {
      yield_at = now + Yielder::interval;
      continue;
    }
    sleep(deadline, run_callbacks);
    idle_turns = 0;
  }
  return !idle;
}

void Engine::drive(const Request& request, Clock::time_point deadline, bool run_callbacks) noexcept {
  // A callback may drop the handle that is being waited on, after which the request is someone else's.
  const auto is_over = [&request, id = request.id](bool) { return request.step == Step::ended || request.id != id; };
  turn_until(is_over, deadline, run_callbacks);
}

Status Engine::wait(std::chrono::nanoseconds limit) noexcept {
  if (in_callback_) return Status(Code::would_deadlock);
  return Status(turn_until([](bool was_busy) { return was_busy; }, from_now(limit), true) ? Code::ok : Code::pending);
}

}  // namespace heddle::detail

namespace heddle {

std::size_t Worker::progress() noexcept { return engine_->progress(SIZE_MAX); }

std::size_t Worker::progress(std::size_t max_events) noexcept { return engine_->progress(max_events); }

Status Worker::wait_for(std::chrono::nanoseconds limit) noexcept { return engine_->wait(limit); }

}  // namespace heddle
