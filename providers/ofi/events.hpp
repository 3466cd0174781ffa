// The events on their way to the core, and the changes of a connection's state that they report.
//
// FAILED and RELEASED must follow the completions that libfabric has already queued. So they are deferred until the
// completion queues have been drained.
#pragma once

#include <algorithm>

#include "connection.hpp"

namespace heddle::ofi {

class Events {
 public:
  bool has_ready() const noexcept { return !ready_.empty(); }
  bool has_deferred() const noexcept { return !deferred_.empty(); }
  void add(Record& record, Records& from) noexcept { move_to_back(record, from, ready_); }

  void establish(Connection& connection) noexcept {
    if (connection.state == State::connecting) notify(connection, State::open, HEDDLE_EVENT_CONNECTED, ready_);
  }
  void fail_after_drain(Connection& connection, const heddle_error& error) noexcept {
    if (connection.state >= State::failing) return;
    connection.error = error;
    notify(connection, State::failing, HEDDLE_EVENT_FAILED, deferred_).event.data = &connection.error;
  }
  // For use while reading a completion queue, when all that came earlier has been seen.
  void fail_now(Connection& connection, const heddle_error& error) noexcept {
    if (connection.state >= State::failed) return;
    // An access error explains the hang-up that follows it, even where we heard of the hang-up first.
    if (error.cause == HEDDLE_CAUSE_ACCESS) connection.error = error;
    fail_after_drain(connection, error);
    connection.state = State::failed;
    add(*std::ranges::find(deferred_, &connection, &Record::connection), deferred_);
  }
  // libfabric has let go of the connection.
  void release(Connection& connection) noexcept { notify(connection, State::closed, HEDDLE_EVENT_RELEASED, deferred_); }

  // Before a drain. Notices that the drain itself adds must wait for the next one.
  void mark_deferred(auto visit) noexcept {
    for (Record& notice : deferred_) {
      notice.is_due = true;
      visit(*notice.connection);
    }
  }
  // After it. `return_work(Connection&)` comes before each RELEASED.
  void add_marked(auto return_work) noexcept {
    while (has_deferred() && deferred_.front().is_due) {
      Record& notice = deferred_.front();
      if (notice.event.kind == HEDDLE_EVENT_RELEASED) return_work(*notice.connection);
      if (notice.connection->state == State::failing) notice.connection->state = State::failed;
      add(notice, deferred_);
    }
  }

  size_t report(std::span<heddle_event> events) noexcept {
    size_t count = 0;
    while (count < events.size() && has_ready()) {
      Record& record = ready_.front();
      if (!is_stale(record)) [[likely]]
        events[count++] = record.event;
      if (record.messages > 0) {
        unpack_next(record);
      } else {
        move_to_back(record, ready_, reported_);
      }
    }
    return count;
  }
  // `recycle(Record&, Records& from)` must take away each record that the core has seen.
  void reclaim(auto recycle) noexcept {
    while (!reported_.empty()) recycle(reported_.front(), reported_);
  }

 private:
  static Record& notify(Connection& connection, State state, heddle_event_kind kind, Records& list) noexcept {
    connection.state = state;
    Record& notice = connection.notices.front();
    notice.event = {.kind = kind, .owner = connection.owner};
    move_to_back(notice, connection.notices, list);
    return notice;
  }
  // After `disconnect` the core waits only for its work and for RELEASED.
  static bool is_stale(const Record& record) noexcept {
    const uint32_t kind = record.event.kind;
    return record.connection->is_disconnected() &&
           (kind == HEDDLE_EVENT_MESSAGE || kind == HEDDLE_EVENT_CONNECTED || kind == HEDDLE_EVENT_FAILED);
  }

  Records deferred_;
  Records ready_;
  Records reported_;
};

}  // namespace heddle::ofi
