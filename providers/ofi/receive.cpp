// Receive buffers, and delivery in order.
#include <algorithm>
#include <cerrno>
#include <cstring>

#include "transport.hpp"

namespace heddle::ofi {
namespace {

using State = Connection::State;
using Role = Record::Role;

constexpr size_t cache_line = 64;

Envelope envelope_of(const Record& record) noexcept {
  Envelope envelope{};
  std::memcpy(&envelope, record.buffer, sizeof envelope);
  return envelope;
}

}  // namespace

void Transport::reserve_buffers(size_t idle) {
  const size_t stride = (sizeof(Envelope) + max_message_ + cache_line - 1) / cache_line * cache_line;
  const size_t length = stride * batch_size;
  while (idle_buffers_.size() < idle) {
    void* memory = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
      throw Failure{HEDDLE_CAUSE_LIMIT, "cannot map {} bytes of receive buffers for {}: {}. Lower ofi.message_size",
                    length, domain_.label(), fi_strerror(errno)};
    }
    // Most buffers never hold a long message, and a huge page would make all of them resident.
    ::madvise(memory, length, MADV_NOHUGEPAGE);
    Chunk chunk{.memory = {static_cast<std::byte*>(memory), Unmap{length}}};
    if (domain_.has_mode(FI_MR_LOCAL)) {
      chunk.registration = domain_.register_memory(memory, length, HEDDLE_ACCESS_LOCAL_WRITE);
    }
    const Chunk& kept = chunks_.emplace_back(std::move(chunk));
    for (size_t offset = 0; offset < length; offset += stride) {
      Record& record = append(idle_buffers_, Role::receive);
      record.buffer = kept.memory.get() + offset;
      record.descriptor = descriptor_of(kept.registration.get());
    }
  }
}

void Transport::post_receives(fid_ep* endpoint, Records& posted, size_t depth, Connection* connection) {
  while (posted.size() < depth) {
    if (idle_buffers_.empty()) [[unlikely]]
      reserve_buffers(1);
    Record& record = idle_buffers_.front();
    const ssize_t result = fi_recv(endpoint, record.buffer, sizeof(Envelope) + max_message_, record.descriptor,
                                   FI_ADDR_UNSPEC, &record.scratch);
    // A shared queue is topped up at each poll. A connection's own is never asked for more than its size.
    if (result == -FI_EAGAIN && connection == nullptr) [[unlikely]] {
      if (receive_shortage_.persists() && posted.empty()) domain_.fail(FI_ENOMEM, "fi_recv");
      return;
    }
    if (result != 0) [[unlikely]]
      domain_.check(result, "fi_recv");
    record.role = Role::receive;
    record.connection = connection;
    record.ticket = ++last_ticket_;
    move_to_back(record, idle_buffers_, posted);
  }
}

// Less than the credits of all peers add up to: a message that finds no buffer waits in libfabric or in its socket
// until the next poll. Each peer adds one, because a peer that stops in mid-message keeps its buffer.
size_t Transport::shared_depth() const noexcept {
  // Buffers are used in turn, so the fewer there are, the better they stay in the processor's cache.
  const size_t share = is_stream(domain_.offer()) ? 4 : receive_slots_;
  return std::min(shared_limit_, share * std::min<size_t>(connections_.size() + 1, 8) + connections_.size());
}

void Transport::refill_shared() noexcept try {
  if (shared_receiver_ != nullptr) post_receives(shared_receiver_, shared_receives_, shared_depth_, nullptr);
} catch (const std::exception& failure) {
  // A shorter queue only slows things down, but an empty one would hang them.
  if (!shared_receives_.empty()) return;
  doom_all(make_error(HEDDLE_CAUSE_LIMIT, "no receive can be posted: {}", failure.what()));
}

// The core may return a message's credit while it still holds the buffer, so a spare takes its place at once.
void Transport::refill(Connection& connection) noexcept try {
  if (connection.state > State::open) return;
  post_receives(connection.endpoint, connection.receives, receive_slots_, &connection);
} catch (const std::exception& failure) {
  doom(connection, make_error(HEDDLE_CAUSE_LIMIT, "no receive can be posted: {}", failure.what()));
}

Records& Transport::queue_of(Record& receive) noexcept {
  return receive.connection != nullptr ? receive.connection->receives : shared_receives_;
}

void Transport::receive(Record& record, size_t length) noexcept {
  Connection* const posted_by = record.connection;
  Records& queue = queue_of(record);
  const Envelope envelope = envelope_of(record);
  Connection* const connection = length >= sizeof envelope ? find(envelope) : nullptr;

  if (connection == nullptr || connection->state == State::created || connection->state >= State::failed) [[unlikely]] {
    move_to_front(record, queue, idle_buffers_);  // a stray, or late
  } else {
    record.connection = connection;
    record.event = {.kind = HEDDLE_EVENT_MESSAGE,
                    .length = static_cast<uint32_t>(length - sizeof envelope),
                    .owner = connection->owner,
                    .data = record.buffer + sizeof envelope};
    record.messages = envelope.packed;
    const auto ahead = static_cast<uint16_t>(envelope.sequence - connection->expected);
    if (record.messages > 0 && !start_unpacking(record)) [[unlikely]] {
      move_to_front(record, queue, idle_buffers_);
      fail(*connection,
           make_error(HEDDLE_CAUSE_NONSENSE, "the peer of {} sent a malformed pack: {} bytes cannot be its {} messages",
                      domain_.label(), length - sizeof envelope, envelope.packed));
    } else if (ahead == 0) [[likely]] {
      deliver(record, queue);
      if (connection->early > 0) [[unlikely]]
        deliver_early(*connection);
    } else if (ahead <= receive_slots_ && connection->early < receive_slots_) {
      ++connection->early;
      move_to_back(record, queue, early_);
    } else {
      move_to_front(record, queue, idle_buffers_);
      fail(*connection, make_error(HEDDLE_CAUSE_OTHER, "{} lost or repeated messages: number {} came, and {} was due",
                                   domain_.label(), envelope.sequence, connection->expected));
    }
  }
  if (posted_by != nullptr) refill(*posted_by);
}

void Transport::deliver(Record& record, Records& from) noexcept {
  Connection& connection = *record.connection;
  ++connection.expected;
  if (record.event.length == 0) [[unlikely]] {
    move_to_front(record, from, idle_buffers_);
    greeted(connection);
    return;
  }
  // The peer is sending, so we are connected, even if word of that is still in another queue.
  if (connection.state == State::connecting) [[unlikely]]
    establish(connection);
  move_to_back(record, from, ready_);
}

void Transport::deliver_early(Connection& connection) noexcept {
  const auto is_due = [&](const Record& record) {
    return record.connection == &connection && envelope_of(record).sequence == connection.expected;
  };
  for (auto due = std::ranges::find_if(early_, is_due); due != early_.end();
       due = std::ranges::find_if(early_, is_due)) {
    --connection.early;
    deliver(*due, early_);
  }
}

void Transport::drop_early(Connection& connection) noexcept {
  for (auto next = early_.begin(); connection.early > 0;) {
    Record& record = *next++;
    if (record.connection != &connection) continue;
    --connection.early;
    move_to_front(record, early_, idle_buffers_);
  }
}

// RDM over TCP reconnects silently, and drops what was on its way. Messages take buffers in the order sent, so once
// every buffer that was posted before an early message's has come back, the message that it waits for never will.
void Transport::detect_loss() noexcept {
  const auto waits_in_vain = [&](const Record& record) {
    const Records& posted = shared_receiver_ != nullptr ? shared_receives_ : record.connection->receives;
    return posted.empty() || posted.front().ticket > record.ticket;
  };
  for (auto lost = std::ranges::find_if(early_, waits_in_vain); lost != early_.end();
       lost = std::ranges::find_if(early_, waits_in_vain)) {
    Connection& connection = *lost->connection;
    drop_early(connection);
    fail(connection, make_error(HEDDLE_CAUSE_PEER_LOST, "{} lost message number {}: its link to the peer was reset",
                                domain_.label(), connection.expected));
  }
}

}  // namespace heddle::ofi
