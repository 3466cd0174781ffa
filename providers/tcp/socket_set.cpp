#include "socket_set.hpp"

#include <sys/timerfd.h>

#include <algorithm>
#include <system_error>

namespace heddle::tcp {
namespace {

using namespace std::chrono_literals;

// A socket gains one for each read, and loses two for another's. So two that take turns both stay with epoll.
constexpr int winning_lead = 16;
constexpr auto between_sweeps = 4us;

}  // namespace

SocketSet::SocketSet(std::chrono::nanoseconds period)
    : epoll_(::epoll_create1(EPOLL_CLOEXEC)),
      timer_(epoll_ ? ::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK) : -1),
      period_(period) {
  epoll_event event{.events = EPOLLIN};
  if (!timer_ || ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, timer_.get(), &event) != 0)
    throw std::system_error(errno, std::system_category(), "cannot create an epoll set and a timer");
}

void SocketSet::set_interest(Connection& connection, std::uint32_t interest) noexcept {
  if (interest == connection.interest) return;
  const int change = connection.interest == 0 ? EPOLL_CTL_ADD : interest == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
  epoll_event event{.events = interest, .data = {.ptr = &connection}};
  if (::epoll_ctl(epoll_.get(), change, connection.socket()->descriptor, &event) == 0) {
    connection.interest = interest;
  } else {
    connection.fail(HEDDLE_CAUSE_LIMIT, "epoll cannot watch its socket (see fs.epoll.max_user_watches)", errno);
  }
}

void SocketSet::update(Connection& connection) noexcept {
  const std::uint32_t input = &connection == busiest() ? 0U : EPOLLIN;
  set_interest(connection, input | (connection.is_blocked ? EPOLLOUT : 0U));
}

void SocketSet::remove(Connection& connection) noexcept {
  set_interest(connection, 0);
  if (&connection != leader_) return;
  leader_ = nullptr;
  lead_ = 0;
  is_direct_ = false;
}

void SocketSet::note_input(Connection& connection) noexcept {
  if (&connection != leader_) {
    lead_ -= 2;
    if (lead_ > 0) return;
    watch_all();
    leader_ = &connection;
  } else if (lead_ < winning_lead) {
    if (++lead_ != winning_lead) return;
    is_direct_ = true;
    update(connection);
  }
}

void SocketSet::watch_all() noexcept {
  lead_ = 0;
  if (std::exchange(is_direct_, false)) update(*leader_);
}

void SocketSet::set_timer(bool runs) noexcept {
  const timespec period{.tv_sec = period_ / 1s, .tv_nsec = (period_ % 1s).count()};
  const itimerspec setting{.it_value = runs ? period : timespec{}};
  ::timerfd_settime(timer_.get(), 0, &setting, nullptr);
  has_timer_ = runs;
}

std::span<const epoll_event> SocketSet::sweep() noexcept {
  if (is_direct_) {
    const Clock::time_point now = Clock::now();
    if (now < next_sweep_) return {};
    next_sweep_ = now + between_sweeps;
  }
  const int count = ::epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), 0);
  if (count == std::ssize(events_)) hasten();
  return std::span(events_).first(std::max(count, 0));
}

}  // namespace heddle::tcp
