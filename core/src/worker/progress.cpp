// One turn of a worker, and waiting.
#include <algorithm>
#include <ctime>

#include "protocol/channel.hpp"
#include "worker/engine.hpp"
#include "worker/transport.hpp"

namespace heddle::detail {
namespace {

using namespace std::chrono_literals;

// A handshake or a close takes several trips, each of which would otherwise wait for the next clock tick.
constexpr unsigned looks_after_control_traffic = 128;
constexpr auto nap_without_descriptor = 200us;
constexpr auto longest_sleep = std::chrono::nanoseconds(1h);

/// Changes every few milliseconds, and costs no system call.
long coarse_tick() noexcept {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace

std::size_t Engine::progress() noexcept {
  if (in_callback_) return 0;
  const EngineRef alive(*this);  // a callback may destroy the worker
  return turn(true);
}

std::size_t Engine::turn(bool run_callbacks) noexcept {
  std::size_t events = 0;
  // NOLINTNEXTLINE(modernize-loop-convert): an event can move a handshake on to a provider that is not yet open
  for (std::size_t i = 0; i < transports_.size(); ++i) events += transports_[i]->poll();
  events += look_at_control();
  if (!scheduled_.empty()) events += pump_channels();
  if (run_callbacks && !callbacks_.empty()) events += call_back();
  return events;
}

std::size_t Engine::look_at_control() noexcept {
  const long tick = coarse_tick();
  if (tick == last_look_ && eager_looks_ == 0) return 0;
  if (std::exchange(last_look_, tick) != tick) tidy_memory();
  const std::size_t served = reactor_.run();
  eager_looks_ = served != 0 ? looks_after_control_traffic : std::max(eager_looks_, 1U) - 1;
  return served;
}

void Engine::tidy_memory() noexcept {
  for (const auto& transport : transports_) transport->memory().tidy();
}

void Engine::schedule(Channel& channel) noexcept {
  if (!is_in<Scheduled>(channel)) scheduled_.push_back(channel);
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

std::size_t Engine::call_back() noexcept {
  // Only those that are due now, so that a callback which chains on itself cannot starve polling.
  RequestQueue due;
  due.swap(callbacks_);
  std::size_t count = 0;
  in_callback_ = true;
  for (; !due.empty(); ++count) {
    Request& request = due.front();
    due.pop_front();
    try {
      request.thunk(request.callable, home_ ? &request.status : nullptr, request.result);
    } catch (...) {
      log().write(LogLevel::error, "an exception left a callback: {}", current_failure().message());
    }
    recycle(request);
  }
  in_callback_ = false;
  return count;
}

void Engine::drive(const Request& request, Clock::time_point deadline, bool run_callbacks) noexcept {
  const EngineRef alive(*this);
  const bool has_deadline = deadline != Clock::time_point::max();
  constexpr Clock::time_point busy{};
  Clock::time_point sleep_at = busy;
  // A callback may drop the handle that is being waited on, after which the request is someone else's.
  for (const std::uint64_t id = request.id; request.step != Step::ended && request.id == id;) {
    const bool idle = turn(run_callbacks) == 0;
    if (!idle) sleep_at = busy;
    if (!idle && !has_deadline) continue;
    const Clock::time_point now = Clock::now();
    if (now >= deadline) return;
    if (!idle) continue;
    if (sleep_at == busy) sleep_at = now + tuning().spin;
    if (now >= sleep_at && request.step != Step::ended) sleep(deadline);
  }
}

void Engine::sleep(Clock::time_point deadline) noexcept {
  tidy_memory();
  std::chrono::nanoseconds limit = longest_sleep;
  for (const auto& transport : transports_) {
    if (!transport->arm()) return;
    if (transport->wait_descriptor() < 0) limit = nap_without_descriptor;
  }
  limit = std::clamp<std::chrono::nanoseconds>(std::min(deadline, reactor_.next_deadline()) - Clock::now(), 0ns, limit);
  const timespec timeout{.tv_sec = limit / 1s, .tv_nsec = (limit % 1s).count()};
  const int ready = ::ppoll(sleep_set_.data(), sleep_set_.size(), &timeout, nullptr);
  if (ready <= 0 || sleep_set_.front().revents != 0) eager_looks_ = std::max(eager_looks_, 1U);
}

}  // namespace heddle::detail
