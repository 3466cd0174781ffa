#pragma once

#include "liveness.hpp"
#include "socket_set.hpp"

struct heddle_transport {};

namespace heddle::tcp {

/// One worker's connections. It decides when each reads and writes, and when its socket closes.
///
/// A system call costs far more than a short message, so the sends of a burst are held, and written together at the
/// next poll. They complete only then. A lone send is written at once.
class Transport : public heddle_transport {
 public:
  /// Throws `std::system_error`.
  explicit Transport(std::chrono::nanoseconds peer_timeout);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport();

  /// Throws `std::bad_alloc`.
  Connection& create_connection(void* owner);
  void take_socket(Connection& connection, heddle_socket& socket) noexcept;
  /// The socket stays open, while it has bytes that have not left, until they have stood still for the peer's timeout.
  void disconnect(Connection& connection) noexcept;

  /// Throws `std::bad_alloc` or `std::system_error`.
  Registration& add_registration(std::span<const std::byte> readable);
  void deregister(Registration& registration) noexcept;

  heddle_result send(Connection& connection, const heddle_work& work) noexcept;
  /// Writes all that it has queued, unless its socket is known to be full.
  void flush(Connection& connection) noexcept;

  std::size_t poll(heddle_event* events, std::size_t capacity) noexcept;
  bool arm() noexcept;
  [[nodiscard]] SocketSet& sockets() noexcept { return sockets_; }

 private:
  void write(Connection& connection) noexcept;
  void hold(Connection& connection) noexcept;
  void begin_burst(Connection& connection) const noexcept;
  void end_bursts() noexcept;
  void report_finished(Batch& batch) noexcept;
  void sweep() noexcept;
  void note_readable(Connection& connection) noexcept;
  void receive(Batch& batch) noexcept;
  void watch(Connection& connection) noexcept;
  void look_at_peers() noexcept;
  void linger(Connection& connection) noexcept;
  void close_socket(Connection& connection) noexcept;

  Commons commons_;
  Liveness liveness_;
  SocketSet sockets_;
  List<Connection, &Connection::in_all> all_;
  List<Connection, &Connection::in_readable> readable_;
  List<Connection, &Connection::in_held> held_;
  List<Connection, &Connection::in_watched> watched_;  ///< Those that may have bytes that are not acknowledged.
  std::uint64_t poll_count_ = 1;
  bool has_moved_ = false;
  heddle_error failure_{};
};

}  // namespace heddle::tcp
