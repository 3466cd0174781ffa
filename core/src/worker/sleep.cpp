// Sleeping: in a wait of ours, or in the host's event loop.
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>

#include "worker/engine.hpp"
#include "worker/transport.hpp"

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

void Engine::wake_for(int fd) {
  sleep_set_.reserve(sleep_set_.size() + 1);
  if (host_epoll_) watch(host_epoll_, fd);
  sleep_set_.push_back({.fd = fd, .events = POLLIN});
}

/// Made only on request, because an epoll that watches a socket slows its traffic.
int Engine::descriptor() {
  if (host_epoll_) return host_epoll_.get();
  Descriptor epoll(::epoll_create1(EPOLL_CLOEXEC));
  Descriptor alarm(epoll ? ::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK) : -1);
  if (!alarm) throw Error(system_failure(errno, "cannot create a worker's descriptor"));
  watch(epoll, alarm.get());
  for (const pollfd& each : sleep_set_) watch(epoll, each.fd);
  alarm_ = std::move(alarm);
  host_epoll_ = std::move(epoll);
  return host_epoll_.get();
}

/// When to wake at the latest, or nothing if there is work now.
std::optional<Clock::time_point> Engine::prepare_to_sleep(bool run_callbacks) noexcept {
  if (run_callbacks && (!callbacks_.empty() || handlers_.are_due())) return std::nullopt;
  tidy_memory();
  Clock::time_point latest = std::min({reactor_.next_deadline(), next_timer(), store_.next_tidy()});
  for (Transport& transport : transports_) {
    if (!transport.arm()) return std::nullopt;
    if (transport.wait_descriptor() < 0) latest = std::min(latest, Clock::now() + nap_without_descriptor);
  }
  if (inbox_->fall_asleep() || !run_callbacks) return latest;
  inbox_->note_awake();
  return std::nullopt;
}

bool Engine::arm() noexcept {
  if (mood_ == Mood::disturbed || in_callback_ || !host_epoll_) return false;
  const std::optional<Clock::time_point> latest = prepare_to_sleep(true);
  if (!latest) return false;
  // Setting it also silences it, and one that has rung is never set to the same time again unless that is still due.
  if (std::exchange(alarm_time_, *latest) != *latest) {
    const itimerspec setting{.it_value = *latest == Clock::time_point::max() ? timespec{}
                                                                             : to_timespec(latest->time_since_epoch())};
    ::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }
  mood_ = Mood::armed;
  return true;
}

void Engine::sleep(Clock::time_point deadline, bool run_callbacks) noexcept {
  if (const std::optional<Clock::time_point> latest = prepare_to_sleep(run_callbacks)) {
    const timespec timeout = to_timespec(
        std::clamp<std::chrono::nanoseconds>(std::min(deadline, *latest) - Clock::now(), 0ns, longest_sleep));
    const int ready = ::ppoll(sleep_set_.data(), sleep_set_.size(), &timeout, nullptr);
    inbox_->note_awake();
    if (ready <= 0 || sleep_set_.front().revents != 0) hasten_look();
  }
  // This wait may be inside a handler of the host's loop, whose wake-up we have just taken.
  if (host_epoll_) inbox_->ring();
}

}  // namespace heddle::detail
