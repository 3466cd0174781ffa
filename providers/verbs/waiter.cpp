#include "waiter.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <array>
#include <cerrno>
#include <cstdint>

#include "failure.hpp"

namespace heddle::verbs {
namespace {

int checked(int result, const char* call) {
  if (result >= 0) return result;
  const int error = errno;
  const bool exhausted = error == EMFILE || error == ENFILE;
  throw Failure(
      exhausted ? HEDDLE_CAUSE_LIMIT : HEDDLE_CAUSE_OTHER,
      std::string(call) + " failed: " + errno_text(error) + (exhausted ? ". Raise the limit (ulimit -n)" : ""));
}

}  // namespace

void set_nonblocking(int descriptor) {
  checked(fcntl(descriptor, F_SETFL, checked(fcntl(descriptor, F_GETFL), "fcntl") | O_NONBLOCK), "fcntl");
}

Waiter::Waiter(int completion_events, int device_events)
    : completion_events_(completion_events),
      device_events_(device_events),
      epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
      wakeups_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
      timer_(checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create")) {
  set_nonblocking(completion_events);
  for (const int descriptor : {completion_events, device_events, wakeups_.get(), timer_.get()}) watch(descriptor);
}

void Waiter::watch(int descriptor) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = descriptor}};
  checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event), "epoll_ctl");
}

void Waiter::ignore_device() noexcept {
  for (const int descriptor : {completion_events_, device_events_}) {
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
  }
}

void Waiter::report_async_event() noexcept {
  // The sleeper clears the wake-up and then reads the flag, so in this order it sees one or the other.
  has_async_event_.store(true);
  wake();
}

void Waiter::wake() noexcept { eventfd_write(wakeups_.get(), 1); }

void Waiter::set_alarm(std::optional<Clock::time_point> time) noexcept {
  if (time == alarm_) return;
  alarm_ = time;
  constexpr std::int64_t per_second = 1'000'000'000;
  const std::int64_t nanoseconds = time ? std::chrono::nanoseconds(time->time_since_epoch()).count() : 0;
  const itimerspec setting{.it_value = {.tv_sec = nanoseconds / per_second, .tv_nsec = nanoseconds % per_second}};
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

Waiter::Ready Waiter::clear() noexcept {
  std::array<epoll_event, 4> events{};
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  Ready ready;
  for (int i = 0; i < count; ++i) {
    const int descriptor = events[i].data.fd;
    ready.completions |= descriptor == completion_events_;
    ready.device |= descriptor == device_events_;
    if (descriptor == timer_.get()) set_alarm(std::nullopt);
    if (eventfd_t ignored = 0; descriptor == wakeups_.get()) eventfd_read(descriptor, &ignored);
  }
  return ready;
}

}  // namespace heddle::verbs
