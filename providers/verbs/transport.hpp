// One worker's queues on one device, and all that the two data paths have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "connection_table.hpp"
#include "heddle/provider.h"
#include "queue_pair.hpp"
#include "receive_buffers.hpp"

struct heddle_transport {};

namespace heddle::verbs {

enum class Paging : std::uint8_t { lacking, turned_off, used };

struct Setup {
  Log log;
  Options options;
  Route route;
  std::shared_ptr<Device> device;
  Paging paging = Paging::lacking;
};

/// What one look at the completion queue gave.
struct Harvest {
  heddle_event* end;    ///< Of the events stored.
  std::size_t entries;  ///< Completions taken, each of which made at most one event.
  bool dry;             ///< No completion was left.
};

/// A data path derives from this, and adds `reap`. The virtual calls serve set-up and sleeping: `poll` is a template
/// over the final class.
class Transport : public heddle_transport {
 public:
  /// Throws `Failure`.
  explicit Transport(const Setup& setup);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  /// Fills in all but the path and its table.
  void describe(heddle_capabilities& capabilities) const noexcept;

  /// Throws `Failure`.
  Connection& create_connection(void* owner);
  /// `access` holds HEDDLE_ACCESS_* bits. Throws `Failure`.
  [[nodiscard]] std::unique_ptr<Registration> register_memory(std::span<std::byte> memory, std::uint32_t access) const;

  template <class Path>
  static std::size_t poll(Path& self, heddle_event* events, std::size_t capacity) noexcept {
    self.refill();
    // One place is kept, so that a busy completion queue cannot hold back the other events.
    const Harvest harvest = self.reap(events, capacity - 1);
    if (harvest.entries != 0 && --self.blind_polls_ >= 0) [[likely]]
      return harvest.end - events;
    return self.look_at_clock(harvest, events, capacity);
  }

  bool arm() noexcept;

  // For its connections.
  [[nodiscard]] const Log& log() const noexcept { return setup_.log; }
  [[nodiscard]] const Options& options() const noexcept { return setup_.options; }
  [[nodiscard]] const Route& route() const noexcept { return setup_.route; }
  [[nodiscard]] Paging paging() const noexcept { return setup_.paging; }
  [[nodiscard]] Device& device() const noexcept { return *setup_.device; }
  [[nodiscard]] const std::shared_ptr<Device>& shared_device() const noexcept { return setup_.device; }
  [[nodiscard]] const QueueShape& shape() const noexcept { return shape_; }
  /// What peers' flushes read, and where ours put what they read. Its value means nothing.
  [[nodiscard]] const PinnedPages& flush_word() const noexcept { return flush_word_; }
  /// The receive slots of each connection, or 0 if they share the transport's.
  [[nodiscard]] std::uint32_t own_slots() const noexcept;
  [[nodiscard]] SlotPool& slot_pool() noexcept { return slot_pool_; }
  [[nodiscard]] Waiter& waiter() noexcept { return waiter_; }
  [[nodiscard]] bool is_broken() const noexcept { return breakdown_.has_value(); }

  /// What to report if our port is down. A system call.
  [[nodiscard]] std::optional<Failure> port_outage() const;

  Handle<ibv_qp> make_queue_pair(Mailbox& mailbox);
  /// Queues an event for a later poll.
  void notify(heddle_event_kind kind, const Connection& connection, const void* data) noexcept;
  void note_full() noexcept { refused_post_ = true; }
  void begin_teardown(Connection& connection) noexcept;

 protected:
  [[nodiscard]] ibv_cq* completions() const noexcept { return completions_.get(); }
  // These two only where the device has a shared receive queue.
  [[nodiscard]] ibv_srq* receives() const noexcept { return receives_.get(); }
  [[nodiscard]] const ReceiveBuffers& buffers() const noexcept { return *buffers_; }
  /// Null if there is none.
  Connection* find(std::uint32_t queue_pair) noexcept { return connections_.find(queue_pair); }

  /// Finds the most inline data, up to the setting, with which the device creates a queue pair. A path's constructor
  /// calls this. Throws `Failure`.
  void settle_shape();
  void drop_connections() noexcept { connections_.clear(); }
  /// Fails every connection, and refuses new ones.
  /// `error` is an errno, or 0.
  void break_down(std::string_view reason, int error = 0) noexcept;

  // What `reap` does with a completion. Those that take `next` may store an event there, and return the new end.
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

  [[nodiscard]] virtual QueueShape shape_for(std::uint32_t inline_bytes) const noexcept = 0;
  virtual std::unique_ptr<Connection> make_connection(void* owner) = 0;
  /// Gives the receive slots of the last batch back to the device.
  virtual void refill() noexcept = 0;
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
    std::optional<std::uint64_t> clear_at;  ///< The value of `passed_` at which all its completions have been taken.
  };

  /// More completions than the queue can hold. Finding it empty counts as taking this many.
  [[nodiscard]] std::size_t lap() const noexcept { return static_cast<std::size_t>(completions_->cqe) + 1; }

  std::size_t look_at_clock(Harvest harvest, heddle_event* events, std::size_t capacity) noexcept;
  heddle_event* do_chores(heddle_event* next, heddle_event* end, std::size_t passed) noexcept;
  void read_mailboxes(Clock::time_point now) noexcept;
  void check_port() noexcept;
  bool is_clear(Teardown& teardown, Clock::time_point now) noexcept;
  void advance_teardowns(Clock::time_point now) noexcept;
  [[nodiscard]] std::optional<Clock::time_point> next_timed_chore() const noexcept;
  void take_completion_events() noexcept;
  void hasten_chores() noexcept;

  static constexpr std::int64_t no_tick = -1;

  std::int64_t quiet_tick_ = no_tick;  // no chores are due while the coarse clock shows this
  int blind_polls_ = 0;  // polls that come faster than its ticks, and find something, need not all read it
  bool refused_post_ = false;
  bool made_room_ = false;
  bool armed_ = false;
  bool may_be_asleep_ = false;
  std::uint32_t completion_events_ = 0;

  // Each of these depends on those before it.
  Setup setup_;
  Handle<ibv_comp_channel> channel_;
  Waiter waiter_;
  Mailbox mailbox_;
  Device::Subscription subscription_;
  std::optional<ReceiveBuffers> buffers_;
  PinnedPages flush_word_;
  Handle<ibv_cq> completions_;
  Handle<ibv_srq> receives_;
  SlotPool slot_pool_;
  ConnectionTable connections_;

  QueueShape shape_;
  std::size_t max_connections_ = 0;
  std::vector<Notice> notices_;
  std::vector<Teardown> teardowns_;
  std::uint64_t passed_ = 0;
  Clock::time_point last_look_;
  Clock::time_point next_sweep_;
  std::optional<Clock::time_point> port_check_;  // set while a port that went down may yet come back
  std::optional<Failure> breakdown_;
};

inline heddle_event* Transport::on_sent(heddle_event* next, std::uint32_t queue_pair, std::uint16_t index) noexcept {
  Connection* connection = connections_.find(queue_pair);
  if (!connection) [[unlikely]]
    return next;
  const SendWindow::Signal* oldest = connection->window().oldest();
  if (!oldest || static_cast<std::uint16_t>(oldest->start) != index) [[unlikely]] {
    connection->on_stray_completion(index);
    return next;
  }
  made_room_ = refused_post_;
  void* context = connection->window().pop();
  if (!context) return next;
  *next = {HEDDLE_EVENT_COMPLETED, 0, connection->owner(), context};
  return next + 1;
}

}  // namespace heddle::verbs
