// One worker's connections on one device: polling, rare events, teardown and sleeping, for both data paths.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "connection_table.hpp"
#include "current_route.hpp"
#include "heddle/provider.h"
#include "queues.hpp"

struct heddle_transport {};

namespace heddle::verbs {

/// What one look at the completion queue gave.
struct Polled {
  heddle_event* end;    ///< Of the events stored.
  std::size_t entries;  ///< Completions taken, each of which made at most one event.
  bool is_drained;      ///< No completion was left.
};

/// A data path derives from this, and adds `poll_completions`. The virtual calls serve set-up and sleeping: `poll` is a
/// template over the final class.
class Transport : public heddle_transport {
 public:
  /// Throws `Failure`.
  explicit Transport(const Setup& setup) : queues_(setup), route_(setup.route, setup.options) {}
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  [[nodiscard]] Queues& queues() noexcept { return queues_; }
  /// `control` is the address of its control socket. Throws `Failure`.
  Connection& create_connection(void* owner, const std::optional<Gid>& control = std::nullopt);

  template <class Path>
  static std::size_t poll(Path& self, heddle_event* events, std::size_t capacity) noexcept {
    self.refill();
    if (self.is_known_empty()) return self.finish_poll(events, capacity, events, everything);
    return poll_and_finish(self, events, capacity);
  }
  /// A path hides this if it can tell more cheaply than by polling.
  static bool is_known_empty() noexcept { return false; }

  bool arm() noexcept;

  // For its connections.
  [[nodiscard]] const std::shared_ptr<const Route>& current_route() const noexcept { return route_.get(); }
  [[nodiscard]] bool is_broken() const noexcept { return device_failure_.has_value(); }
  /// Queues an event for a later poll.
  void notify(heddle_event_kind kind, const Connection& connection, const void* data) noexcept;
  void note_full() noexcept {
    if (!std::exchange(refused_post_, true)) made_room_ = false;
  }
  void begin_teardown(Connection& connection) noexcept;
  /// Calls its `end_wait` once all that it has posted has completed, or `limit` has passed.
  void await_completions(Connection& connection, Clock::duration limit) noexcept;
  /// A queue pair is being destroyed that may still hold a shared receive slot.
  void note_lost_slot() noexcept { has_lost_slots_ = true; }

 protected:
  /// Null if there is none.
  Connection* find(std::uint32_t queue_pair) noexcept { return connections_.find(queue_pair); }

  void drop_connections() noexcept { connections_.clear(); }
  /// Fails every connection, and refuses new ones.
  /// `error` is an errno, or 0.
  void fail_device(std::string_view reason, int error = 0) noexcept;

  // For each completion. Those that take `next` may store an event there, and return the new end.
  heddle_event* on_message(heddle_event* next, std::uint32_t queue_pair, const std::byte* data,
                           std::uint32_t length) noexcept {
    const Connection* connection = connections_.find(queue_pair);
    if (!connection) [[unlikely]]
      return next;
    *next = {HEDDLE_EVENT_MESSAGE, length, connection->owner(), data};
    return next + 1;
  }
  heddle_event* on_sent(heddle_event* next, std::uint32_t queue_pair, std::uint16_t index) noexcept;
  void on_fault(const Fault& fault) noexcept;

  virtual std::unique_ptr<Connection> make_connection(void* owner) = 0;
  /// Gives the receive slots of the last batch back to the device.
  virtual void refill() noexcept = 0;
  // These two only with a shared receive queue.
  /// The next `refill` must post the slots that the queues have added.
  virtual void take_new_slots() noexcept {}
  /// There is a new queue, and no connection. Drops the completions that are left, and has every slot posted by the
  /// next `refill`. Throws `Failure`.
  virtual void restart_receives() {}
  /// Asks for an event on the next completion. `events` is how many there have been.
  virtual void request_event(std::uint32_t events) noexcept = 0;
  virtual bool has_completion() noexcept = 0;

 private:
  struct Notice {
    heddle_event event;
    const Connection* connection;  ///< Only to compare: it may be gone. Connections may share an owner.
  };

  struct Teardown {
    Connection* connection;
    std::optional<std::uint64_t> destroy_at;  ///< The value of `polled_` at which all its completions have been taken.
  };

  struct Wait {
    Connection* connection;
    Clock::time_point deadline;
    std::optional<std::uint64_t> end_at;  ///< The value of `polled_` at which all that came in time has been taken.
  };

  /// Finding the completion queue empty counts as taking all that it can hold.
  static constexpr std::size_t everything = SIZE_MAX;

  /// Out of line, so that an idle poll saves no registers.
  template <class Path>
  [[gnu::noinline]] static std::size_t poll_and_finish(Path& self, heddle_event* events,
                                                       std::size_t capacity) noexcept {
    // One place is kept, so that a busy completion queue cannot hold back the other events.
    const Polled polled = self.poll_completions(events, capacity - 1);
    if (polled.entries != 0 && --self.polls_without_clock_ >= 0) [[likely]]
      return polled.end - events;
    return self.finish_poll(events, capacity, polled.end, polled.is_drained ? everything : polled.entries);
  }

  std::size_t finish_poll(heddle_event* events, std::size_t capacity, heddle_event* next, std::size_t polled) noexcept;
  heddle_event* do_housekeeping(heddle_event* next, heddle_event* end, std::size_t polled) noexcept;
  void check_async_events(Clock::time_point now) noexcept;
  void take_port_event(Clock::time_point now) noexcept;
  void check_port() noexcept;
  void prepare_slots();
  bool may_destroy(Teardown& teardown, Clock::time_point now) noexcept;
  void advance_teardowns(Clock::time_point now) noexcept;
  void advance_waits(Clock::time_point now) noexcept;
  [[nodiscard]] std::optional<Clock::time_point> next_deadline() const noexcept;
  void take_completion_events() noexcept;
  void schedule_housekeeping() noexcept;

  static constexpr std::int64_t no_tick = -1;

  std::int64_t checked_tick_ = no_tick;  // no housekeeping is due while the coarse clock shows this
  int polls_without_clock_ = 0;          // under load, only every 32nd poll reads the clock
  bool refused_post_ = false;
  bool made_room_ = false;  // a send has completed since the first refusal
  bool armed_ = false;
  bool may_be_asleep_ = false;
  bool has_lost_slots_ = false;
  std::uint32_t completion_events_ = 0;

  Queues queues_;
  CurrentRoute route_;
  ConnectionTable connections_;  // destroyed before the queues
  std::vector<Notice> notices_;
  std::vector<Teardown> teardowns_;
  std::vector<Wait> waits_;
  std::uint64_t polled_ = 0;  // completions taken
  Clock::time_point last_async_check_;
  Clock::time_point next_sweep_;
  std::optional<Clock::time_point> port_check_;  // set while a port that went down may yet come back
  std::optional<Failure> device_failure_;
};

inline heddle_event* Transport::on_sent(heddle_event* next, std::uint32_t queue_pair, std::uint16_t index) noexcept {
  Connection* connection = connections_.find(queue_pair);
  if (!connection) [[unlikely]]
    return next;
  if (!connection->window().is_oldest(index)) [[unlikely]] {
    connection->on_unexpected_completion(index);
    return next;
  }
  void* context = connection->window().pop();
  made_room_ = true;
  if (!context) return next;
  *next = {HEDDLE_EVENT_COMPLETED, 0, connection->owner(), context};
  return next + 1;
}

}  // namespace heddle::verbs
