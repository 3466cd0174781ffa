#include "worker/sleeper.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>

namespace heddle::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto nap_without_descriptor = 200us;
constexpr auto longest_sleep = std::chrono::nanoseconds(1h);

timespec to_timespec(std::chrono::nanoseconds time) noexcept {
  return {.tv_sec = time / 1s, .tv_nsec = (time % 1s).count()};
}

void watch(const Descriptor& epoll, int fd) {
  epoll_event event{.events = EPOLLIN};
  if (fd >= 0 && ::epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
    throw Error(system_failure(errno, "cannot add to a worker's descriptor"));
  }
}

}  // namespace

Sleeper::Sleeper(WorkerParts& worker) : worker_(worker) {
  wake_for(worker.reactor.descriptor());
  wake_for(worker.inbox->descriptor());
}

void Sleeper::wake_for(int fd) {
  wakers_.reserve(wakers_.size() + 1);
  if (host_epoll_) watch(host_epoll_, fd);
  wakers_.push_back({.fd = fd, .events = POLLIN});
}

/// Made only on request, because an epoll that watches a socket slows its traffic.
int Sleeper::descriptor() {
  if (host_epoll_) return host_epoll_.get();
  Descriptor epoll(::epoll_create1(EPOLL_CLOEXEC));
  Descriptor alarm(epoll ? ::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK) : -1);
  if (!alarm) throw Error(system_failure(errno, "cannot create a worker's descriptor"));
  watch(epoll, alarm.get());
  for (const pollfd& each : wakers_) watch(epoll, each.fd);
  alarm_ = std::move(alarm);
  host_epoll_ = std::move(epoll);
  return host_epoll_.get();
}

/// When to wake at the latest, or nothing if there is work now.
std::optional<Clock::time_point> Sleeper::prepare(bool runs_callbacks) noexcept {
  if (runs_callbacks && (worker_.completions.has_callbacks() || worker_.handlers.are_due())) return std::nullopt;
  worker_.tidy();
  if (worker_.poller.bonds().has_work() || worker_.pipelines.is_busy()) return std::nullopt;
  Clock::time_point latest =
      std::min({worker_.reactor.next_deadline(), worker_.completions.timers.next(), worker_.store.next_tidy()});
  bool are_armed = true;
  worker_.poller.for_each_rail([&](Rail& rail) {
    are_armed = are_armed && rail.arm();
    if (rail.wait_descriptor() < 0) latest = std::min(latest, Clock::now() + nap_without_descriptor);
  });
  if (!are_armed) return std::nullopt;
  if (worker_.inbox->fall_asleep() || !runs_callbacks) return latest;
  worker_.inbox->note_awake();
  return std::nullopt;
}

bool Sleeper::arm() noexcept {
  if (worker_.activity.is_turn_requested() || worker_.activity.in_callback || !host_epoll_) return false;
  const std::optional<Clock::time_point> latest = prepare(true);
  if (!latest) return false;
  // Setting it also silences it, and one that has rung is never set to the same time again unless that is still due.
  if (std::exchange(alarm_time_, *latest) != *latest) {
    const itimerspec setting{.it_value = *latest == Clock::time_point::max() ? timespec{}
                                                                             : to_timespec(latest->time_since_epoch())};
    ::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }
  worker_.activity.arm();
  return true;
}

Sleeper::Waking Sleeper::sleep(Clock::time_point deadline, bool runs_callbacks) noexcept {
  Waking waking = Waking::data;
  if (const std::optional<Clock::time_point> latest = prepare(runs_callbacks)) {
    const timespec timeout = to_timespec(
        std::clamp<std::chrono::nanoseconds>(std::min(deadline, *latest) - Clock::now(), 0ns, longest_sleep));
    const int ready = ::ppoll(wakers_.data(), wakers_.size(), &timeout, nullptr);
    if (ready <= 0 || wakers_.front().revents != 0) waking = Waking::control;
    if (ready < 0 && errno == EINTR) waking = Waking::signal;
    worker_.inbox->note_awake();
  }
  // This wait may be inside a handler of the host's loop, whose wake-up we have just taken.
  if (host_epoll_) worker_.inbox->ring();
  return waking;
}

void Sleeper::close() noexcept {
  host_epoll_ = {};
  alarm_ = {};
}

}  // namespace heddle::detail
