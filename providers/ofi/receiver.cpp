#include "receiver.hpp"

namespace heddle::ofi {
namespace {

// Narrows the event of a pack to its first message. False if the pack is malformed.
bool start_unpacking(Record& pack) noexcept {
  size_t used = 0;
  for (size_t left = pack.messages; left > 0; --left) {
    if (pack.event.length - used < sizeof(PackedLength)) return false;
    const size_t length = load<PackedLength>(pack.buffer + sizeof(Envelope) + used);
    used += sizeof(PackedLength);
    if (length == 0 || length > pack.event.length - used) return false;
    used += length;
  }
  if (used != std::exchange(pack.event.length, 0)) return false;
  unpack_next(pack);
  return true;
}

}  // namespace

void Receiver::post(Connection* connection, size_t depth) {
  fid_ep* const queue = connection != nullptr ? connection->endpoint : shared_queue_;
  for (Records& posted = posted_by(connection); posted.size() < depth;) {
    Record& record = buffers_.next();
    const ssize_t result =
        fi_recv(queue, record.buffer, buffers_.buffer_size(), record.descriptor, FI_ADDR_UNSPEC, &record);
    if (result != 0) [[unlikely]] {
      // A shared queue is topped up at each poll. A connection's own is never asked for more than its size.
      if (result != -FI_EAGAIN || connection != nullptr) domain_.fail(static_cast<int>(-result), "fi_recv");
      if (shortage_.persists() && posted.empty()) domain_.fail(FI_ENOMEM, "fi_recv");
      return;
    }
    record.role = Role::receive;
    record.connection = connection;
    record.number = ++last_number_;
    buffers_.take(record, posted);
  }
}

// The depth is less than all peers' credits: a message that finds no buffer waits in libfabric or in its socket until
// the next poll. Each peer adds one, because a peer that stops in mid-message keeps its buffer.
void Receiver::deepen_shared() {
  if (shared_queue_ == nullptr) return;
  // Buffers are used in turn, so the fewer there are, the better they stay in the processor's cache.
  const size_t share = is_stream(domain_.offer()) ? 4 : limits_.receive_slots;
  const size_t wanted = share * std::min<size_t>(connections_.size() + 1, 8) + connections_.size();
  const size_t depth = std::clamp(wanted, shared_depth_, limits_.shared_receives);
  post(nullptr, depth);
  shared_depth_ = depth;
}

void Receiver::refill(Connection* connection) noexcept try {
  post(connection, connection != nullptr ? limits_.receive_slots : shared_depth_);
} catch (const std::exception& failure) {
  const heddle_error error = make_error(HEDDLE_CAUSE_LIMIT, "no receive can be posted: {}", failure.what());
  if (connection != nullptr) return events_.fail_after_drain(*connection, error);
  // A shorter shared queue only slows things down, but an empty one would hang them.
  if (shared_.empty()) connections_.for_each([&](Connection& each) { events_.fail_after_drain(each, error); });
}

Connection* Receiver::complete(Record& receive, size_t length) noexcept {
  Connection* const poster = receive.connection;
  Records& posted = posted_by(poster);
  const auto envelope = load<Envelope>(receive.buffer);
  Connection* const connection = length >= sizeof envelope ? connections_.find(envelope) : nullptr;
  bool is_hello = false;

  if (connection == nullptr || connection->state == State::created || connection->state >= State::failed) [[unlikely]] {
    buffers_.put_back(receive, posted);  // a stray, or late
  } else {
    receive.connection = connection;
    receive.event = {.kind = HEDDLE_EVENT_MESSAGE,
                     .length = static_cast<uint32_t>(length - sizeof envelope),
                     .owner = connection->owner,
                     .data = receive.buffer + sizeof envelope};
    receive.messages = envelope.packed;
    if (receive.messages > 0 && !start_unpacking(receive)) [[unlikely]] {
      buffers_.put_back(receive, posted);
      events_.fail_now(
          *connection,
          make_error(HEDDLE_CAUSE_NONSENSE, "the peer of {} sent a malformed pack: {} bytes cannot be its {} messages",
                     domain_.label(), length - sizeof envelope, envelope.packed));
    } else if (envelope.sequence == connection->expected) [[likely]] {
      is_hello = receive.event.length == 0 && envelope.sequence == 0;
      deliver(receive, posted);
      if (connection->early > 0) [[unlikely]]
        deliver_early(*connection);
    } else {
      keep_early(receive, posted);
    }
  }
  // The core may return a message's credit while it still holds the buffer, so a spare takes its place at once.
  if (poster != nullptr && poster->state <= State::open) refill(poster);
  return is_hello ? connection : nullptr;
}

void Receiver::deliver(Record& record, Records& from) noexcept {
  ++record.connection->expected;
  if (record.event.length == 0) [[unlikely]]
    return buffers_.put_back(record, from);
  // The peer is sending, so we are connected, even if word of that is still in another queue.
  events_.establish(*record.connection);
  events_.add(record, from);
}

void Receiver::keep_early(Record& record, Records& from) noexcept {
  Connection& connection = *record.connection;
  const uint16_t sequence = load<Envelope>(record.buffer).sequence;
  const auto ahead = static_cast<uint16_t>(sequence - connection.expected);
  if (ahead <= limits_.receive_slots && connection.early < limits_.receive_slots) {
    ++connection.early;
    return move_to_back(record, from, early_);
  }
  buffers_.put_back(record, from);
  events_.fail_now(connection,
                   make_error(HEDDLE_CAUSE_OTHER, "{} lost or repeated messages: number {} came, and {} was due",
                              domain_.label(), sequence, connection.expected));
}

void Receiver::deliver_early(Connection& connection) noexcept {
  const auto is_next = [&](const Record& record) {
    return record.connection == &connection && load<Envelope>(record.buffer).sequence == connection.expected;
  };
  for (Records::iterator next; (next = std::ranges::find_if(early_, is_next)) != early_.end(); --connection.early) {
    deliver(*next, early_);
  }
}

void Receiver::drop_early(Connection& connection) noexcept {
  for (; connection.early > 0; --connection.early) {
    buffers_.put_back(*std::ranges::find(early_, &connection, &Record::connection), early_);
  }
}

// RDM over TCP reconnects silently, and drops what was on its way. Messages take buffers in the order sent, so once
// every buffer that was posted before an early message's has come back, the message that it waits for never will.
void Receiver::fail_those_with_gaps() noexcept {
  const auto follows_loss = [&](const Record& record) {
    const Records& posted = shared_queue_ != nullptr ? shared_ : record.connection->receives;
    return posted.empty() || posted.front().number > record.number;
  };
  for (Records::iterator found; (found = std::ranges::find_if(early_, follows_loss)) != early_.end();) {
    Connection& connection = *found->connection;
    drop_early(connection);
    events_.fail_now(connection,
                     make_error(HEDDLE_CAUSE_PEER_LOST, "{} lost message number {}: its link to the peer was reset",
                                domain_.label(), connection.expected));
  }
}

}  // namespace heddle::ofi
