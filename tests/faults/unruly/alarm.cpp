#include "alarm.hpp"

#include <sys/timerfd.h>

#include <cstring>

#include "options.hpp"

namespace heddle::unruly {
namespace {

using namespace std::chrono_literals;

// Linux nests epoll sets at most five deep.
bool fits_in_sets(int descriptor, int levels) {
  if (levels == 0) return true;
  const Descriptor set(::epoll_create1(EPOLL_CLOEXEC));
  epoll_event event{.events = EPOLLIN};
  return ::epoll_ctl(set.get(), EPOLL_CTL_ADD, descriptor, &event) == 0 && fits_in_sets(set.get(), levels - 1);
}

}  // namespace

Alarm::Alarm(int inner) : inner_(inner) {
  // Ours, the worker's and its host's. Over libfabric 2.6 there is no room for ours.
  if (!fits_in_sets(inner, 3)) return;
  epoll_ = Descriptor(::epoll_create1(EPOLL_CLOEXEC));
  timer_ = Descriptor(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  for (const int watched : {timer_.get(), inner}) {
    epoll_event event{.events = EPOLLIN};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, watched, &event) != 0) {
      give_up(std::string("cannot make a descriptor to sleep on: ") + std::strerror(errno));
    }
  }
}

bool Alarm::set(Time next) {
  if (!timer_) return next == Time::max();
  const std::chrono::nanoseconds time = next == Time::max() ? 0ns : next.time_since_epoch();
  const itimerspec setting{.it_value = {.tv_sec = time / 1s, .tv_nsec = (time % 1s).count()}};
  ::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  return true;
}

}  // namespace heddle::unruly
