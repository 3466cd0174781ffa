// One turn of a worker, and waiting. Sleeping is in sleep.cpp.
#include <algorithm>
#include <ctime>

#include "protocol/channel.hpp"
#include "worker/engine.hpp"
#include "worker/transport.hpp"

namespace heddle::detail {
namespace {

// A handshake or a close takes several trips, each of which would otherwise wait for the next clock tick.
constexpr unsigned looks_after_control_traffic = 128;

/// Changes every few milliseconds, and costs no system call.
long coarse_tick() noexcept {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace

std::size_t Engine::progress(std::size_t max_events) noexcept {
  if (in_callback_) return 0;
  const EngineRef alive(*this);  // a callback may destroy the worker
  if (mood_ == Mood::armed) [[unlikely]] {
    // Whatever woke the host, a control socket or a deadline included, is not to wait for the next tick.
    eager_looks_ = std::max(eager_looks_, 1U);
    disturb();
  }
  return turn(true, max_events);
}

std::size_t Engine::turn(bool run_callbacks, std::size_t max_events) noexcept {
  std::size_t events = 0;
  // NOLINTNEXTLINE(modernize-loop-convert): an event can move a handshake on to a provider that is not yet open
  for (std::size_t i = 0; i < transports_.size(); ++i) events += transports_[i]->poll(max_events);
  events += look_at_control();
  if (!scheduled_.empty()) events += pump_channels();
  mood_ = Mood::calm;
  if (run_callbacks && handlers_.are_due()) events += run_handlers(max_events);
  if (run_callbacks && !callbacks_.empty()) events += call_back(max_events);
  if (run_callbacks && inbox_->waiting() != 0) events += run_jobs(max_events);
  return events;
}

std::size_t Engine::look_at_control() noexcept {
  const long tick = coarse_tick();
  if (tick == last_look_ && eager_looks_ == 0) return 0;
  if (std::exchange(last_look_, tick) != tick) tidy_memory();
  const std::size_t served = reactor_.run();
  eager_looks_ = served != 0 ? looks_after_control_traffic : std::max(eager_looks_, 1U) - 1;
  return timers_.empty() ? served : served + expire_timers();
}

void Engine::tidy_memory() noexcept {
  for (const auto& transport : transports_) transport->memory().tidy();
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
  RequestQueue due;
  due.swap(callbacks_);
  std::size_t count = 0;
  in_callback_ = true;
  for (; !due.empty() && (count < most || !home_); ++count) {
    Request& request = due.front();
    due.pop_front();
    run_callback(request, home_ != nullptr);
  }
  in_callback_ = false;
  callbacks_.splice(callbacks_.begin(), due);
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

void Engine::drive(const Request& request, Clock::time_point deadline, bool run_callbacks) noexcept {
  const EngineRef alive(*this);
  disturb();
  const bool has_deadline = deadline != Clock::time_point::max();
  constexpr Clock::time_point busy{};
  Clock::time_point sleep_at = busy;
  // A callback may drop the handle that is being waited on, after which the request is someone else's.
  for (const std::uint64_t id = request.id; request.step != Step::ended && request.id == id;) {
    const bool idle = turn(run_callbacks, SIZE_MAX) == 0;
    if (!idle) sleep_at = busy;
    if (!idle && !has_deadline) continue;
    const Clock::time_point now = Clock::now();
    if (now >= deadline) return;
    if (!idle) continue;
    if (sleep_at == busy) sleep_at = now + tuning().spin;
    if (now >= sleep_at && request.step != Step::ended) sleep(deadline, run_callbacks);
  }
}

}  // namespace heddle::detail
