// Polling and sleeping. Whatever is held back has a time, and a timer beside the inner descriptor wakes the core then.
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "connection.hpp"
#include "transport.hpp"

namespace heddle::unruly {

using namespace std::chrono_literals;

Time Transport::soon() { return Clock::now() + std::chrono::microseconds(1 + dice.below(dice.one_in(32) ? 1000 : 50)); }

// Linux nests epoll sets at most five deep.
static bool fits_in_sets(int descriptor, int levels) {
  if (levels == 0) return true;
  const int set = ::epoll_create1(EPOLL_CLOEXEC);
  epoll_event event{.events = EPOLLIN};
  const bool fits = ::epoll_ctl(set, EPOLL_CTL_ADD, descriptor, &event) == 0 && fits_in_sets(set, levels - 1);
  ::close(set);
  return fits;
}

void Transport::open_descriptor() {
  // Ours, the worker's and its host's. Over libfabric 2.6 there is no room for ours, and so for no timer.
  if (!fits_in_sets(inner.wait_descriptor(handle_), 3)) return;
  epoll_ = ::epoll_create1(EPOLL_CLOEXEC);
  timer_ = ::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
  for (const int watched : {timer_, inner.wait_descriptor(handle_)}) {
    epoll_event event{.events = EPOLLIN};
    if (::epoll_ctl(epoll_, EPOLL_CTL_ADD, watched, &event) != 0) {
      give_up(std::string("cannot make a descriptor to sleep on: ") + std::strerror(errno));
    }
  }
}

void Transport::take_back_lent() {
  for (auto& bytes : lent_) {
    if (!bytes.empty()) ::explicit_bzero(bytes.data(), bytes.size());
  }
  lent_.clear();
}

void Transport::poll_inner(Time now) {
  // A message that came while the core was away has had its delay. To hide it now would be to lose it, if its sender
  // has died since.
  if (now - std::exchange(last_poll_, now) > 1ms) polls_to_catch_up_ = 4;
  std::array<heddle_event, 32> events;
  const std::size_t count = inner.poll(handle_, events.data(), events.size());
  for (const heddle_event& event : std::span(events).first(count)) static_cast<Connection*>(event.owner)->note(event);
  if (count == 0 && polls_to_catch_up_ != 0) --polls_to_catch_up_;
}

std::size_t Transport::poll(std::span<heddle_event> events) {
  require(events.size() >= 8, "it polled for fewer than 8 events");
  take_back_lent();
  const Time now = Clock::now();
  for (const auto& connection : connections_) connection->move_on(now);
  poll_inner(now);
  std::size_t count = 0;
  for (const auto& connection : connections_) {
    while (count < events.size() && connection->report(now, events[count])) ++count;
  }
  std::erase_if(connections_, [](const auto& connection) { return connection->is_over(); });
  if (connections_.size() > 1) std::rotate(connections_.begin(), connections_.begin() + 1, connections_.end());
  return count;
}

bool Transport::arm() {
  take_back_lent();
  const Time now = Clock::now();
  Time next = Time::max();
  for (const auto& connection : connections_) next = std::min(next, connection->next_turn(now));
  if (next <= now || inner.arm(handle_) == 0) return false;
  if (timer_ < 0) return next == Time::max();
  // Setting the timer also silences it.
  const std::chrono::nanoseconds time = next == Time::max() ? 0ns : next.time_since_epoch();
  const itimerspec setting{.it_value = {.tv_sec = time / 1s, .tv_nsec = (time % 1s).count()}};
  ::timerfd_settime(timer_, TFD_TIMER_ABSTIME, &setting, nullptr);
  return true;
}

}  // namespace heddle::unruly
