// Sends, and the packing of those that come in a burst. Over sockets each message would cost a system call.
//
// A send goes at once, unless it follows hard on another with no poll between. Then it is copied into a pack, which
// goes with the first send that comes later than that, when it is full, or at the next poll. Its messages complete
// only when the pack does. A pack is an envelope, and then each message with a `PackedLength` in front.
#include <algorithm>
#include <cstring>

#include "transport.hpp"

namespace heddle::ofi {
namespace {

using State = Connection::State;
using Role = Record::Role;

// A few system calls' worth: a sender that is slower than this would gain little.
constexpr auto burst_gap = std::chrono::microseconds{20};
// Beyond this, the two extra copies cost as much as the system call.
constexpr size_t largest_packed = 16384 + sizeof(heddle_header);
constexpr size_t largest_pack = 65536;

PackedLength length_at(const std::byte* place) noexcept {
  PackedLength length = 0;
  std::memcpy(&length, place, sizeof length);
  return length;
}

}  // namespace

heddle_result Transport::send(Connection& connection, const heddle_work& work) noexcept {
  if (!packs_) return send_alone(connection, work);
  if (connection.state != State::open) [[unlikely]]
    return HEDDLE_FAILED;
  // A bare header is the core's own, such as its credits. The peer waits for it, and a send that follows it is alone.
  const bool is_bare = work.length + work.tail_length <= sizeof(heddle_header);
  const bool may_wait = !is_bare && connection.burst_turn == turn_ && Clock::now() < connection.burst_end;
  if (may_wait && add_to_pack(connection, work)) return HEDDLE_OK;
  if (connection.pack != nullptr) {
    const bool goes_too = !may_wait && add_to_pack(connection, work);
    const heddle_result result = send_pack(connection);
    if (result == HEDDLE_OK && !is_bare) note_burst(connection);
    if (goes_too) return HEDDLE_OK;
    if (result != HEDDLE_OK) return result;
    if (may_wait && add_to_pack(connection, work)) return HEDDLE_OK;
  }
  const heddle_result result = send_alone(connection, work);
  if (result == HEDDLE_OK && !is_bare) note_burst(connection);
  return result;
}

void Transport::note_burst(Connection& connection) const noexcept {
  connection.burst_turn = turn_;
  connection.burst_end = Clock::now() + burst_gap;
}

// False if it does not fit, or there is no memory or send slot for it.
bool Transport::add_to_pack(Connection& connection, const heddle_work& work) noexcept {
  const size_t used = connection.pack != nullptr ? connection.pack->event.length : 0;
  const size_t room = std::min(connection.largest_message, largest_pack) - used;
  // A new pack is worth the copy only if another such message would fit.
  const size_t needed = (sizeof(PackedLength) + work.length) * (used == 0 ? 2 : 1);
  if (work.length > largest_packed || work.tail_length != 0 || needed > room) return false;
  if (idle_work_.empty() && !add_idle_work()) [[unlikely]]
    return false;
  if (connection.pack == nullptr && !open_pack(connection)) return false;

  Record& pack = *connection.pack;
  const auto length = static_cast<PackedLength>(work.length);
  std::byte* const place = pack.buffer + sizeof(Envelope) + used;
  std::memcpy(place, &length, sizeof length);
  std::memcpy(place + sizeof length, work.data, length);
  pack.event.length += sizeof length + length;
  ++pack.messages;

  Record& record = idle_work_.front();
  record.role = Role::send;
  record.connection = &connection;
  record.ticket = pack.ticket;
  record.event = {.owner = connection.owner, .data = work.context};
  move_to_back(record, idle_work_, connection.packed);
  return true;
}

// The pack counts as posted work from now on, so that it cannot lack a send slot later.
bool Transport::open_pack(Connection& connection) noexcept try {
  if (!has_room(connection)) return false;
  reserve_buffers(1);
  packing_.push_back(&connection);
  Record& pack = idle_buffers_.front();
  pack.role = Role::pack;
  pack.ticket = ++last_ticket_;
  pack.event = {};
  pack.messages = 0;
  add_work(pack, idle_buffers_, connection);
  connection.pack = &pack;
  return true;
} catch (const std::exception&) {
  return false;
}

// Unless it succeeds, the pack goes on waiting: for a later poll, or for `disconnect`.
heddle_result Transport::send_pack(Connection& connection) noexcept {
  if (connection.state != State::open) return HEDDLE_FAILED;
  Record& pack = *connection.pack;
  const ssize_t result = transmit(connection, {.data = pack.buffer + sizeof(Envelope), .length = pack.event.length},
                                  pack.messages, pack.descriptor, &pack);
  if (result != 0) return refuse(connection, Role::send, result);
  close_pack(connection);
  return HEDDLE_OK;
}

void Transport::close_pack(Connection& connection) noexcept {
  connection.pack = nullptr;
  // From the back, where `send_packs` starts.
  *std::find(packing_.rbegin(), packing_.rend(), &connection) = packing_.back();
  packing_.pop_back();
}

void Transport::send_packs() noexcept {
  for (size_t left = packing_.size(); left > 0; --left) send_pack(*packing_[left - 1]);
}

void Transport::end_packing(Connection& connection) noexcept {
  if (connection.pack == nullptr || send_pack(connection) == HEDDLE_OK) return;
  Record& pack = *connection.pack;
  close_pack(connection);
  finish(pack, HEDDLE_EVENT_RETURNED);
}

// Packs may complete in any order.
void Transport::finish_packed(Record& pack, heddle_event_kind kind) noexcept {
  Records& packed = pack.connection->packed;
  auto next = std::ranges::find(packed, pack.ticket, &Record::ticket);
  for (; pack.messages > 0; --pack.messages) {
    Record& record = *next++;
    record.event.kind = kind;
    move_to_back(record, packed, ready_);
  }
}

bool Transport::start_unpacking(Record& record) noexcept {
  const auto* const start = static_cast<const std::byte*>(record.event.data);
  size_t used = 0;
  for (size_t left = record.messages; left > 0; --left) {
    if (record.event.length - used < sizeof(PackedLength)) return false;
    const size_t length = length_at(start + used);
    used += sizeof(PackedLength);
    if (length == 0 || length > record.event.length - used) return false;
    used += length;
  }
  if (used != std::exchange(record.event.length, 0)) return false;
  unpack_next(record);
  return true;
}

void Transport::unpack_next(Record& record) noexcept {
  const std::byte* const place = static_cast<const std::byte*>(record.event.data) + record.event.length;
  record.event.length = length_at(place);
  record.event.data = place + sizeof(PackedLength);
  --record.messages;
}

}  // namespace heddle::ofi
