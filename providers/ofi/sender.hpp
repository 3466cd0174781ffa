// Posts sends, writes and reads, and shares the send slots among connections.
#pragma once

#include "buffer_pool.hpp"
#include "events.hpp"

namespace heddle::ofi {

class Sender {
 public:
  Sender(const Domain& domain, const Limits& limits, const ConnectionTable& connections, BufferPool& buffers,
         Events& events) noexcept
      : domain_{domain}, limits_{limits}, connections_{connections}, buffers_{buffers}, events_{events} {}

  heddle_result send(Connection& connection, const heddle_work& work) noexcept;
  heddle_result write(Connection& connection, const heddle_work& work) noexcept;
  heddle_result read(Connection& connection, const heddle_work& work) noexcept;
  // A message without payload, in the connection's own slot.
  heddle_result send_hello(Connection& connection);
  // Frees the slot. The core's own work becomes an event of this kind.
  void complete(Record& record, heddle_event_kind kind) noexcept;

  // A pack takes its buffer and slot when it is opened, so that it cannot lack them later. Null if there are none.
  Record* open_pack(Connection& connection) noexcept;
  heddle_result send_pack(Connection& connection, Record& pack) noexcept;

  bool reserve_record() noexcept try {
    if (free_.empty()) append(free_, Role::send);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
  // Only after `reserve_record`.
  Record& take_record(Connection& connection, Role role, const heddle_work& work, Records& to) noexcept {
    Record& record = free_.front();
    record.role = role;
    record.connection = &connection;
    record.event = {.owner = connection.owner, .data = work.context};
    move_to_back(record, free_, to);
    return record;
  }
  void put_back(Record& record, Records& from) noexcept { free_.splice(free_.begin(), from, record.self); }

  // Throws unless a new connection can have a slot.
  void require_free_slot() const;
  size_t posted() const noexcept { return posted_; }
  // Whether libfabric has refused a post since the last call.
  bool was_refused() noexcept { return std::exchange(refused_, false); }

 private:
  heddle_result post(Connection& connection, const heddle_work& work, Role role, auto call) noexcept;
  heddle_result handle_refusal(Connection& connection, Role role, ssize_t result) noexcept;
  size_t claimed_slots() const noexcept { return connections_.size() + borrowed_slots_; }
  bool has_slot(const Connection& connection) const noexcept;
  void take_slot(const Connection& connection) noexcept;
  void take_buffer(Record& buffer, Connection& connection, Role role) noexcept;

  const Domain& domain_;
  const Limits& limits_;
  const ConnectionTable& connections_;
  BufferPool& buffers_;
  Events& events_;
  Records free_;
  size_t posted_ = 0;
  size_t borrowed_slots_ = 0;  // posted work beyond the first of each connection
  bool refused_ = false;
};

}  // namespace heddle::ofi
