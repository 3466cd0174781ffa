#pragma once

#include <chrono>
#include <unordered_map>
#include <vector>

#include "connection.hpp"

struct heddle_transport {};

namespace heddle::shm {

enum class CrossMemory : std::uint8_t { automatic, on, off };

/// One worker's connections. Each poll looks at the rings of the active ones: all of a few, or those that have been
/// busy lately. The others are parked: they ask for a wake-up as if we slept, so that any number of idle peers cost one
/// look at an epoll now and then.
class Transport final : public heddle_transport {
 public:
  /// This, `create_connection` and `watch` throw `Failure`.
  Transport(std::size_t ring_size, CrossMemory cross_memory, const heddle_setup_thread* setup_thread);

  Connection& create_connection(void* owner, bool is_dialler);
  /// Tells the peers that have mapped it to unmap it.
  void withdraw(const Registration& registration) noexcept;
  void deregister(Registration& registration) noexcept;
  /// Lets go of every segment that a peer has taken back.
  void unmap_withdrawn() noexcept;

  [[gnu::always_inline]] std::size_t poll(heddle_event* events, std::size_t capacity) noexcept {
    if (!only_) return poll_all(events, capacity);
    Connection& connection = *only_;
    std::uint64_t stamp = connection.next_stamp();
    if (stamp == 0) return note_idle(connection);
    if (connection.take_messages(stamp, events, 1) == 0) return poll_all(events, capacity);
    if (std::exchange(was_idle_, false)) return 1;
    stamp = connection.next_stamp();
    return stamp == 0 ? 1 : take_further_messages(events, capacity, stamp);
  }
  /// Activates the connections whose peers have woken us.
  void check_sockets() noexcept;
  bool arm() noexcept;
  [[nodiscard]] int descriptor() const noexcept { return epoll_.get(); }

  // For connections.

  void watch(Connection& connection, int socket);
  void unwatch(int socket) noexcept;
  void activate(Connection& connection) noexcept;
  /// Has it advanced at each poll, until it has no work.
  void schedule(Connection& connection) noexcept {
    if (!connection.is_scheduled) add_to_scheduled(connection);
  }
  /// It is no longer open, and must leave the active ones.
  void note_end() noexcept { has_ended_ = true; }

  [[nodiscard]] const Address& address() const noexcept { return address_; }
  [[nodiscard]] CrossMemory cross_memory() const noexcept { return cross_memory_; }
  /// Null if the core has none.
  [[nodiscard]] const heddle_setup_thread* setup_thread() const noexcept { return setup_thread_; }
  [[nodiscard]] Registry& registry() noexcept { return registry_; }

 private:
  using Clock = std::chrono::steady_clock;

  std::size_t poll_all(heddle_event* events, std::size_t capacity) noexcept;
  std::size_t take_further_messages(heddle_event* events, std::size_t capacity, std::uint64_t stamp) noexcept;
  std::size_t note_idle(Connection& likely_next) noexcept;
  std::size_t receive(heddle_event* out, std::size_t room) noexcept;
  heddle_event* advance_scheduled(heddle_event* out, heddle_event* end) noexcept;
  void add_to_scheduled(Connection& connection) noexcept;
  void review_active() noexcept;
  void park_idle() noexcept;

  Connection* only_ = nullptr;  ///< The one active connection, if a poll has nothing else to do.
  /// The last poll was empty. The next then takes one message from a ring, and no more: a look at the following stamp
  /// would make that message wait for another cache line.
  bool was_idle_ = false;
  bool has_parked_ = false;
  bool has_ended_ = false;  ///< Some connection that may still be active.
  unsigned polls_ = 0;
  std::size_t first_to_poll_ = 0;
  Connection* last_heard_ = nullptr;
  std::vector<Connection*> active_;
  std::vector<Connection*> scheduled_;
  Clock::time_point next_socket_check_;
  Clock::time_point next_parking_;

  const CrossMemory cross_memory_;
  const heddle_setup_thread* const setup_thread_;
  Descriptor epoll_;
  Registry registry_;
  Address address_;
  std::unordered_map<const Connection*, std::unique_ptr<Connection>> connections_;
};

}  // namespace heddle::shm
