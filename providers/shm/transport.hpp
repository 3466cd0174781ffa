#pragma once

#include <chrono>
#include <unordered_map>
#include <vector>

#include "connection.hpp"

struct heddle_transport {};

namespace heddle::shm {

enum class CrossMemory : std::uint8_t { automatic, on, off };

/// One worker's connections. Each poll looks at the rings of a few, or of those that have been busy lately. The others
/// have their bells set, as if we slept, so that any number of idle peers cost one look at an epoll now and then.
class Transport final : public heddle_transport {
 public:
  /// This, `create_connection` and `admit` throw `Failure`.
  Transport(std::size_t ring_size, CrossMemory cross_memory);

  Connection& create_connection(void* owner, bool is_dialler);
  void deregister(Registration& registration) noexcept;
  /// Lets go of every segment that a peer has taken back.
  void unmap_withdrawn() noexcept;

  std::size_t poll(heddle_event* events, std::size_t capacity) noexcept {
    if (!needs_attention_ && polled_.size() == 1 && polled_.front()->receive_lone(*events)) [[likely]]
      return 1;
    return poll_each(events, capacity);
  }
  [[gnu::noinline]] std::size_t poll_each(heddle_event* events, std::size_t capacity) noexcept {
    heddle_event* const end = events + std::min(capacity, most_events);
    heddle_event* out = needs_attention_ ? attend(events, events + (end - events) / 2) : events;
    for (auto next = polled_.begin(); next != polled_.end();) {
      out = (*next++)->receive(out, end);
      if (out != end) continue;
      if (next != polled_.end()) put_last(next);
      break;
    }
    return out - events;
  }
  /// Polls those that have rung.
  void look_at_lines() noexcept;
  bool arm() noexcept;
  [[nodiscard]] int descriptor() const noexcept { return epoll_.get(); }

  // For connections.

  void admit(Connection& connection, int line);
  void unwatch(int line) noexcept;
  void poll_often(Connection& connection) noexcept;
  /// Has its chores done at each poll, until it has none.
  void schedule(Connection& connection) noexcept;

  [[nodiscard]] WideMessage& place_for_wide_message() noexcept { return wide_messages_[wide_count_ % most_events]; }
  /// That place then stays as it is until the next poll.
  void keep_wide_message() noexcept { ++wide_count_; }

  [[nodiscard]] const Address& address() const noexcept { return address_; }
  [[nodiscard]] CrossMemory cross_memory() const noexcept { return cross_memory_; }
  [[nodiscard]] Registry& registry() noexcept { return registry_; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t most_events = 32;

  heddle_event* attend(heddle_event* out, heddle_event* end) noexcept;
  heddle_event* do_chores(heddle_event* out, heddle_event* end) noexcept;
  void put_last(std::vector<Connection*>::iterator end) noexcept;
  void mind_crowd() noexcept;
  void rest_idle_ones() noexcept;

  bool needs_attention_ = false;
  bool has_resting_ = false;
  bool has_ended_ones_ = false;
  std::vector<Connection*> polled_;
  std::vector<Connection*> chores_;
  Clock::time_point next_look_;
  Clock::time_point next_rest_;
  std::size_t wide_count_ = 0;
  std::array<WideMessage, most_events> wide_messages_{};

  const CrossMemory cross_memory_;
  Descriptor epoll_;
  Registry registry_;
  Address address_;
  std::unordered_map<const Connection*, std::unique_ptr<Connection>> connections_;
};

}  // namespace heddle::shm
