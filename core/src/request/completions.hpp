#pragma once

#include "base/log.hpp"
#include "request/activity.hpp"
#include "request/meter.hpp"
#include "request/pool.hpp"
#include "request/timers.hpp"

namespace heddle::detail {

/// Recognises device memory.
class DeviceBinder {
 public:
  [[nodiscard]] virtual bool holds(Bytes bytes) const noexcept = 0;
  /// Gives a request's buffer its `Pipeline`, if any of it is device memory. Throws `Error`, or if memory runs out.
  virtual void bind(Request& request) = 0;

 protected:
  ~DeviceBinder() = default;
};

/// Begins a worker's requests, ends them, and tells their owners: a handle, a callback, a coroutine or a parent.
class Completions {
 public:
  Completions(Counted& worker, Activity& activity, Meters& meters, Log& log);

  // Beginning.

  /// A new request, held by a handle. Null if memory has run out.
  Request* begin(Driver* driver) noexcept {
    activity_.request_turn();
    Request* request = pool.take();
    if (!request) [[unlikely]]
      return nullptr;
    request->start(driver);
    request->start_work();
    return request;
  }

  /// Likewise, but it has already ended.
  Request* begin_ended(Status status) noexcept;
  /// An operation that waits in `queue` until someone ends it.
  Ticket wait_in(RequestQueue& queue) noexcept;
  /// An operation that succeeds after `delay`.
  Ticket alarm(std::chrono::nanoseconds delay) noexcept;
  /// An operation that has already ended. A failure counts on `meter`, or else on the worker's own.
  Ticket ended(Status status, Meter* meter = nullptr) noexcept;
  [[nodiscard]] Ticket succeeded() const noexcept { return {nullptr, home_}; }
  /// The ticket for what `begin` returned, null included.
  Ticket ticket(Request* request) const noexcept { return {request ? request : &no_memory(), home_}; }
  /// Stands in, already ended and with no `completions`, for a request that could not be allocated.
  static Request& no_memory() noexcept;

  /// Gives a new request its buffers, and a copy of an active message's header. If that fails, it is to end with the
  /// status.
  static Status load(Request& request, const Payload& payload, Bytes header = {}) noexcept;

  void set_timeout(Request& request, std::chrono::nanoseconds timeout) noexcept {
    if (timeout == no_timeout) return;
    activity_.request_turn();
    timers.start(request, timeout);
  }
  Ticket with_timeout(Ticket ticket, std::chrono::nanoseconds timeout) noexcept {
    if (ticket.request && !ticket.request->has_ended()) set_timeout(*ticket.request, timeout);
    return ticket;
  }

  void request_turn() noexcept { activity_.request_turn(); }

  /// Makes `parent` wait for `child`, which loses its handle.
  static void adopt(Request& parent, Request& child) noexcept;

  // Ending.

  /// Ends a request with the status that it holds.
  void end(Request& request) noexcept {
    leave<InQueue>(request);
    end_unqueued(request);
  }
  void end_unqueued(Request& request) noexcept { request.status.ok() ? succeed(request) : fail(request); }
  void end(Request& request, Status status) noexcept;
  void end_all(RequestQueue& queue, const Status& status) noexcept;

  /// Likewise, for one that is in no queue and has not failed.
  void succeed(Request& request) noexcept {
    if (request.is_timed) Timers::stop(request);
    request.state = Request::State::succeeded;
    if (request.owner == Owner::handle) return;
    request.owner <= Owner::callback ? queue_callback(request) : notify(request);
  }

  /// Likewise, inside a poll, for a receive that is not unusual. It makes no call.
  void succeed_in_poll(Request& receive) noexcept {
    if (receive.is_timed) unlink<NewTimer>(receive);
    receive.state = Request::State::succeeded;
    if (receive.owner == Owner::handle) return;
    callbacks_.push_back(receive);
    activity_.note_work();
  }

  /// Ends a request, and returns true, unless it has started.
  bool withdraw(Request& request, const Status& why) noexcept;
  /// Ends those whose deadline is not after `now`, and returns how many.
  std::size_t expire(Clock::time_point now) noexcept;
  /// Hands an ended request to its owner, which is not a handle.
  void notify(Request& request) noexcept;

  // Callbacks and coroutines.

  /// Queues a callback for an operation that needed no request, and returns where its callable goes. Null if that would
  /// take a call.
  void* queue_success(Thunk thunk) noexcept {
    if (!pool.has_spare() || activity_.is_armed()) [[unlikely]]
      return nullptr;
    activity_.note_work();
    Request& request = pool.take_spare();
    request.start_succeeded(Owner::callback);
    request.result = nullptr;
    request.thunk = thunk;
    callbacks_.push_back(request);
    return request.callable;
  }

  [[nodiscard]] bool has_callbacks() const noexcept { return !callbacks_.empty(); }
  /// Runs up to `most` of those that are due now, and returns how many.
  std::size_t run_callbacks(std::size_t most) noexcept;
  /// Gives an awaited request back to its handle.
  static void forget_awaiter(Request& request) noexcept;

  /// The `Worker` is going: tickets can see so from now on.
  void close(const Status& cause) noexcept;
  /// Destroys the callbacks that are due, without calling them.
  void drop_callbacks() noexcept;
  [[nodiscard]] bool is_closed() const noexcept { return *home_ == nullptr; }

  [[nodiscard]] Completions* const* home() const noexcept { return home_; }
  [[nodiscard]] Counted& worker() const noexcept { return worker_; }

  RequestPool pool;
  Timers timers;
  DeviceBinder* devices = nullptr;

 private:
  void queue_callback(Request& request) noexcept {
    callbacks_.push_back(request);
    activity_.request_turn();
  }
  [[gnu::cold]] void fail(Request& request) noexcept;
  [[gnu::cold]] void log_exception() noexcept;
  void tell_parent(const Request& child) noexcept;
  void run_callback(Request& request, bool call) noexcept;

  Completions** home_;
  RequestQueue alarms_;
  RequestQueue callbacks_;
  RequestQueue running_;  ///< This turn's. One of them may destroy the worker, which must then drop the others.
  Counted& worker_;
  Activity& activity_;
  Meters& meters_;
  Log& log_;
};

}  // namespace heddle::detail
