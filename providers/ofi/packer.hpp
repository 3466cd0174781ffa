// Coalesces the sends of a burst. Over sockets each message would cost a system call.
//
// A send goes at once, unless it closely follows another with no poll between. Then it is copied into a pack, which
// goes with the first send that comes later than that, when it is full, or at the next poll. Its messages complete
// only when the pack does. A pack is an envelope, and then each message with a `PackedLength` in front.
#pragma once

#include "common/copy.hpp"
#include "sender.hpp"

namespace heddle::ofi {

class Packer {
 public:
  Packer(Sender& sender, Events& events) noexcept : sender_{sender}, events_{events} {}

  heddle_result send(Connection& connection, const heddle_work& work) noexcept {
    if (connection.state != State::open) [[unlikely]]
      return HEDDLE_FAILED;
    // A bare header is the core's own, such as its credits. The peer waits for it, and it starts no burst.
    const bool is_bare = work.length + work.tail_length <= sizeof(heddle_header);
    const bool may_wait = !is_bare && connection.burst_turn == turn_ && Clock::now() < connection.burst_end;
    if (may_wait && add_to_pack(connection, work)) return HEDDLE_OK;
    if (connection.pack != nullptr) {
      const bool goes_too = !may_wait && add_to_pack(connection, work);
      const heddle_result result = send_pack(connection);
      if (result == HEDDLE_OK && !is_bare) extend_burst(connection);
      if (goes_too) return HEDDLE_OK;
      if (result != HEDDLE_OK) return result;
      if (may_wait && add_to_pack(connection, work)) return HEDDLE_OK;
    }
    const heddle_result result = sender_.send(connection, work);
    if (result == HEDDLE_OK && !is_bare) extend_burst(connection);
    return result;
  }

  // Sends the open pack, if there is one. Unless that succeeds, the pack stays open.
  heddle_result flush(Connection& connection) noexcept {
    return connection.pack == nullptr ? HEDDLE_OK : send_pack(connection);
  }
  // Flushes every connection. The next send on each goes at once.
  void end_bursts() noexcept {
    ++turn_;
    for (size_t left = open_.size(); left > 0; --left) send_pack(*open_[left - 1]);
  }
  // Gives up the open pack. The caller completes it.
  Record& close_pack(Connection& connection) noexcept {
    // From the back, where `end_bursts` starts.
    *std::find(open_.rbegin(), open_.rend(), &connection) = open_.back();
    open_.pop_back();
    return *std::exchange(connection.pack, nullptr);
  }
  // Turns the sends in a pack into events of this kind. Packs may complete in any order.
  void complete(Record& pack, heddle_event_kind kind) noexcept {
    Records& packed = pack.connection->packed;
    auto next = std::ranges::find(packed, pack.number, &Record::number);
    for (; pack.messages > 0; --pack.messages) {
      Record& record = *next++;
      record.event.kind = kind;
      events_.add(record, packed);
    }
  }

 private:
  // A few system calls' worth: a sender that is slower than this would gain little.
  static constexpr auto burst_gap = std::chrono::microseconds{20};
  // Beyond this, the two extra copies cost as much as the system call.
  static constexpr size_t largest_packed = 16384 + sizeof(heddle_header);
  static constexpr size_t largest_pack = 65536;

  void extend_burst(Connection& connection) const noexcept {
    connection.burst_turn = turn_;
    connection.burst_end = Clock::now() + burst_gap;
  }

  // False if it does not fit, or there is no memory or send slot for it.
  bool add_to_pack(Connection& connection, const heddle_work& work) noexcept {
    const size_t used = connection.pack != nullptr ? connection.pack->event.length : 0;
    const size_t room = std::min(connection.largest_message, largest_pack) - used;
    // A new pack is worth the copy only if another such message would fit.
    const size_t needed = (sizeof(PackedLength) + work.length) * (used == 0 ? 2 : 1);
    if (work.length > largest_packed || work.tail_length != 0 || needed > room) return false;
    if (!sender_.reserve_record() || (connection.pack == nullptr && !open_pack(connection))) return false;

    Record& pack = *connection.pack;
    const auto length = static_cast<PackedLength>(work.length);
    std::byte* const place = pack.buffer + sizeof(Envelope) + used;
    std::memcpy(place, &length, sizeof length);
    copy_bytes(place + sizeof length, static_cast<const std::byte*>(work.data), length);
    pack.event.length += sizeof length + length;
    ++pack.messages;
    sender_.take_record(connection, Role::send, work, connection.packed).number = pack.number;
    return true;
  }

  bool open_pack(Connection& connection) noexcept try {
    open_.push_back(&connection);
    connection.pack = sender_.open_pack(connection);
    if (connection.pack == nullptr) {
      open_.pop_back();
      return false;
    }
    connection.pack->number = ++last_number_;
    connection.pack->event = {};
    connection.pack->messages = 0;
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  heddle_result send_pack(Connection& connection) noexcept {
    const heddle_result result = sender_.send_pack(connection, *connection.pack);
    if (result == HEDDLE_OK) close_pack(connection);
    return result;
  }

  Sender& sender_;
  Events& events_;
  std::vector<Connection*> open_;  // those with an open pack
  uint64_t turn_ = 1;
  uint64_t last_number_ = 0;
};

}  // namespace heddle::ofi
