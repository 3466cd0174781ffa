#pragma once

#include <array>

#include "link/notices.hpp"
#include "link/watcher.hpp"
#include "request/activity.hpp"

namespace heddle::detail {

class Outbox;

/// The driver of a request in an outbox.
class Poster : public Driver {
 public:
  /// Posts the next piece of a request. After its last, the request must be out of its queue.
  virtual Posting post(Request& request) noexcept = 0;

 protected:
  ~Poster() = default;
};

/// A worker's outboxes that are to be pumped after the current or next poll.
class Scheduler {
 public:
  explicit Scheduler(Activity& activity) noexcept : activity_(activity) {}

  inline void add(Outbox& outbox) noexcept;
  [[nodiscard]] bool empty() const noexcept { return due_.empty(); }
  /// Gives each its turn, and returns how many posted something.
  std::size_t run() noexcept;

 private:
  List<Outbox, Outbox> due_;
  Activity& activity_;
};

/// The requests that wait to post something to one peer. It knows no protocol.
class Outbox : public Hook<Outbox> {
 public:
  /// In order of priority, but the last two, which have the bulk data, take turns. So do the requests in each of those.
  /// A queue that waits for the peer holds up none of the others.
  enum Queue : std::uint8_t {
    control,    ///< short answers, which free the peer's resources
    sends,      ///< in the order that they must match
    service,    ///< data that a matched receive or the peer's get waits for
    transfers,  ///< our puts, gets, atomics and flushes
    queue_count
  };

  Outbox(Scheduler& scheduler, Stream& stream, Lane& lane, LinkWatcher* const& watcher) noexcept
      : scheduler_(scheduler), stream_(stream), lane_(lane), watcher_(watcher) {}

  /// Whether a request may be posted without joining the queue.
  [[nodiscard]] bool is_empty(Queue which) const noexcept { return queues_[which].empty(); }
  /// For the caller's new request: posts it at once, and leaves it queued only if that fails.
  void submit(Request& request, Queue which) noexcept {
    RequestQueue& queue = queues_[which];
    const bool is_first = queue.empty();
    queue.push_back(request);
    if (!is_first || static_cast<Poster*>(request.driver)->post(request) != Posting::posted || !queue.empty()) pump();
  }
  /// The request is posted after this poll.
  void enqueue(Request& request, Queue which) noexcept {
    queues_[which].push_back(request);
    schedule();
  }

  /// For a child of the request that is being posted.
  void enqueue_first(Request& request, Queue which) noexcept { queues_[which].push_front(request); }

  /// Sends a message with no body, ahead of all the queues. The connection does not stop during this call.
  void notify(wire::Kind kind, std::uint64_t word) noexcept;
  /// Likewise for a kind that `is_dispensable`, which spares the others that test.
  void notify_dispensable(wire::Kind kind, std::uint64_t word) noexcept {
    notify(kind, word);
    if (!is_stopped_ && !has_lost_notice_ && notices_.empty()) stream_.note_dispensable();
  }
  [[nodiscard]] const Notices& notices() const noexcept { return notices_; }

  /// Posts all that can be posted now, and the credits that are due. Returns whether there was any.
  bool pump() noexcept;
  /// A request that was told to wait may go now.
  void note_unblocked() noexcept {
    is_unblocked_ = true;
    schedule();
  }
  void schedule() noexcept {
    if (!is_stopped_) scheduler_.add(*this);
  }
  /// Whether each message and each completion calls for a turn.
  [[nodiscard]] bool awaits_events() const noexcept { return awaits_events_; }

  /// From now on the watcher is told of each turn.
  void begin_close() noexcept { is_closing_ = awaits_events_ = true; }
  /// The requests' drivers must take them out.
  void stop() noexcept {
    is_stopped_ = true;
    notices_.clear();
    leave<Outbox>(*this);
  }

  [[nodiscard]] RequestQueue& queue(Queue which) noexcept { return queues_[which]; }

 private:
  friend class Scheduler;

  /// What the posts of one pump came to.
  struct Tally;

  bool take_turn() noexcept;
  bool post_all(Queue which, Tally& tally) noexcept;
  void pump_bulk(Tally& tally) noexcept;
  void end_turn(Queue which) noexcept;

  bool awaits_events_ = false;
  bool is_unblocked_ = false;
  bool is_stopped_ = false;
  bool is_closing_ = false;
  bool has_lost_notice_ = false;
  std::uint8_t times_passed_over_ = 0;
  Queue bulk_turn_ = service;
  std::uint32_t bytes_this_turn_ = 0;
  Notices notices_;
  std::array<RequestQueue, queue_count> queues_;
  Scheduler& scheduler_;
  Stream& stream_;
  Lane& lane_;
  LinkWatcher* const& watcher_;
};

inline void Scheduler::add(Outbox& outbox) noexcept {
  if (!is_in<Outbox>(outbox)) due_.push_back(outbox);
  activity_.request_turn();
}

}  // namespace heddle::detail
