#pragma once

#include <sys/epoll.h>

#include <span>

#include "common/descriptor.hpp"
#include "connection.hpp"

namespace heddle::tcp {

/// Finds the sockets that are ready, through epoll. But a socket that has most of the traffic is taken out, and read at
/// every poll: that saves its receiver a system call for each message, and its sender the wake-up of an epoll set.
class SocketSet {
 public:
  /// The timer rings each `period`. Throws `std::system_error`.
  explicit SocketSet(std::chrono::nanoseconds period);

  [[nodiscard]] int descriptor() const noexcept { return epoll_.get(); }
  /// The one that epoll does not watch for input, or null.
  [[nodiscard]] Connection* busiest() const noexcept { return is_direct_ ? leader_ : nullptr; }

  /// After a change in whether it is blocked, or has failed. It fails if epoll cannot take it.
  void update(Connection& connection) noexcept;
  /// Before its socket closes.
  void remove(Connection& connection) noexcept;
  void note_input(Connection& connection) noexcept;
  /// Has epoll watch the busiest again.
  void watch_all() noexcept;
  /// Has the next `sweep` ask epoll.
  void hasten() noexcept { next_sweep_ = {}; }

  void set_timer(bool runs) noexcept;
  [[nodiscard]] bool has_timer() const noexcept { return has_timer_; }

  /// Each event has its connection, or null for the timer. Beside a busiest, it asks only now and then.
  std::span<const epoll_event> sweep() noexcept;

 private:
  void set_interest(Connection& connection, std::uint32_t interest) noexcept;

  Descriptor epoll_;
  Descriptor timer_;
  std::chrono::nanoseconds period_;
  Connection* leader_ = nullptr;
  int lead_ = 0;
  bool is_direct_ = false;
  bool has_timer_ = false;
  Clock::time_point next_sweep_;
  std::array<epoll_event, 64> events_{};
};

}  // namespace heddle::tcp
