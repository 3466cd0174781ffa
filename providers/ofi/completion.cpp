// Turns completions into events.
#include <array>

#include "transport.hpp"
#include "variants.hpp"

namespace heddle::ofi {
namespace {

using State = Connection::State;
using Role = Record::Role;

const char* name_of(Role role) noexcept {
  switch (role) {
    case Role::write: return "write";
    case Role::read: return "read";
    case Role::receive: return "receive";
    default: return "send";
  }
}

bool means_peer_lost(int code) noexcept {
  return code == FI_ECANCELED || code == FI_ENOTCONN || code == FI_ECONNRESET || code == FI_ECONNABORTED ||
         code == FI_ECONNREFUSED || code == FI_ESHUTDOWN || code == FI_ETIMEDOUT || code == FI_EHOSTUNREACH ||
         code == FI_ENOENT || code == FI_EIO || code == EPIPE;
}

// After `disconnect` the core waits only for its work and for RELEASED.
bool is_stale(const Record& record) noexcept {
  const uint32_t kind = record.event.kind;
  return record.connection->is_disconnected() &&
         (kind == HEDDLE_EVENT_MESSAGE || kind == HEDDLE_EVENT_CONNECTED || kind == HEDDLE_EVENT_FAILED);
}

}  // namespace

size_t Transport::poll(std::span<heddle_event> events) noexcept {
  ++turn_;
  errno = 0;  // so that a MemoryShortage does not count what the host program has left there
  if (!packing_.empty()) send_packs();
  take_back();
  if (ready_.empty()) {
    tend();
    if (unsettled_.empty()) [[likely]] {
      read_batch();
    } else {
      settle();
    }
  }
  size_t count = 0;
  while (count < events.size() && !ready_.empty()) {
    Record& record = ready_.front();
    if (!is_stale(record)) [[likely]]
      events[count++] = record.event;
    if (record.messages > 0) {
      unpack_next(record);
    } else {
      move_to_back(record, ready_, lent_);
    }
  }
  return count;
}

bool Transport::arm() noexcept {
  // The next send must go at once, since only its completion can wake the caller for those that wait behind it.
  send_packs();
  ++turn_;
  take_back();
  // libfabric signals nothing when it stops refusing work, for example because it has finished connecting.
  const bool refused = std::exchange(refused_, false);
  const bool starved = shared_receiver_ != nullptr && shared_receives_.empty() && shared_depth_ > 0;
  return may_sleep() && !refused && !starved && ready_.empty() && unsettled_.empty();
}

void Transport::take_back() noexcept {
  while (!lent_.empty()) {
    Record& record = lent_.front();
    if (record.role == Role::receive) {
      move_to_front(record, lent_, idle_buffers_);
    } else if (record.role != Role::notice) {
      move_to_front(record, lent_, idle_work_);
    } else {
      if (record.event.kind == HEDDLE_EVENT_RELEASED) forget(*record.connection);
      lent_.pop_front();
    }
  }
  if (shared_receives_.size() < shared_depth_) refill_shared();
}

void Transport::forget(Connection& connection) noexcept {
  if (connection.queue != nullptr) queues_.leave(*connection.queue);
  connections_.erase(uint32_t{connection.token.serial});
}

// Returns how many completions there were.
size_t Transport::read_batch() noexcept {
  // Each peer may hold one buffer with part of a message.
  const bool buffers_are_plenty = shared_receives_.size() > connections_.size();
  return queues_.read([this](fid_cq* queue) { return read_from(queue); }, buffers_are_plenty);
}

size_t Transport::read_from(fid_cq* queue) noexcept {
  std::array<fi_cq_msg_entry, batch_size> entries;
  const ssize_t count = fi_cq_read(queue, entries.data(), entries.size());
  if (count == -FI_EAGAIN) return 0;
  if (count == -FI_EAVAIL) [[unlikely]] {
    read_error(queue);
  } else if (count < 0) [[unlikely]] {
    const heddle_error error = make_error(cause_of(static_cast<int>(-count)), "fi_cq_read failed for {}: {}",
                                          domain_.label(), fi_strerror(static_cast<int>(-count)));
    for (const auto& [serial, connection] : connections_) fail(*connection, error);
    return 0;
  }
  for (ssize_t i = 0; i < count; ++i) {
    auto* record = static_cast<Record*>(entries[i].op_context);
    if (record == nullptr) [[unlikely]]
      continue;
    if (record->role == Role::receive) {
      receive(*record, entries[i].len);
    } else {
      finish(*record, HEDDLE_EVENT_COMPLETED);
    }
  }
  if (!early_.empty()) [[unlikely]]
    detect_loss();
  return count < 0 ? 1 : static_cast<size_t>(count);
}

void Transport::read_error(fid_cq* queue) noexcept {
  fi_cq_err_entry entry{};
  // An error without a context belongs to libfabric's own traffic, or to a peer's access that we refused.
  if (fi_cq_readerr(queue, &entry, 0) != 1 || entry.op_context == nullptr) return;
  Record& record = *static_cast<Record*>(entry.op_context);
  if (record.connection != nullptr) {
    // The socket providers fill prov_errno with whatever errno held.
    const bool has_detail = (domain_.offer().flags & HEDDLE_DEVICE_RDMA) != 0 && entry.prov_errno != 0;
    std::array<char, 256> text{};
    const char* detail =
        has_detail ? fi_cq_strerror(queue, entry.prov_errno, entry.err_data, text.data(), text.size()) : nullptr;
    fail(*record.connection, transfer_error(record.role, entry.err, entry.prov_errno, detail));
  }
  if (record.role == Role::receive) {
    move_to_front(record, queue_of(record), idle_buffers_);
  } else if (record.connection != nullptr) {
    finish(record, HEDDLE_EVENT_RETURNED);
  }
}

heddle_error Transport::transfer_error(Role role, int code, int provider_code, const char* detail) const noexcept {
  const bool is_one_sided = role == Role::write || role == Role::read;
  heddle_cause cause = cause_of(code);
  const char* advice = "";
  if (code == FI_ENOMEM) {
    advice = ". Free some memory, or raise ulimit -v";
  } else if (is_one_sided && is_refusal(domain_.offer().variant, code, provider_code)) {
    cause = HEDDLE_CAUSE_ACCESS;
    advice = ". The peer refused the key, range or right; its region may be gone";
  } else if (means_peer_lost(code)) {
    cause = HEDDLE_CAUSE_PEER_LOST;
    const bool may_be_refusal = is_one_sided && detail == nullptr;
    advice =
        may_be_refusal ? ". The peer has gone, or hung up because it refused a key or range" : ". The peer has gone";
  }
  return make_error(cause, "a {} failed for {}: {}{}{}{}", name_of(role), domain_.label(), fi_strerror(code),
                    detail != nullptr ? ", " : "", detail != nullptr ? detail : "", advice);
}

void Transport::finish(Record& record, heddle_event_kind kind) noexcept {
  Connection& connection = *record.connection;
  --posted_work_;
  if (connection.work.size() > 1) --borrowed_slots_;
  const bool is_greeting = record.role == Role::greeting;
  if (record.role == Role::pack) finish_packed(record, kind);
  if (is_greeting || record.role == Role::pack) {
    move_to_front(record, connection.work, idle_buffers_);
  } else {
    record.event.kind = kind;
    move_to_back(record, connection.work, ready_);
  }
  if (is_greeting || (connection.state == State::closing && connection.work.empty())) [[unlikely]]
    drained(connection);
}

void Transport::notify(Connection& connection, heddle_event_kind kind, Records& list) noexcept {
  Record& notice = connection.notices.front();
  notice.event = {
      .kind = kind, .owner = connection.owner, .data = kind == HEDDLE_EVENT_FAILED ? &connection.error : nullptr};
  move_to_back(notice, connection.notices, list);
}

void Transport::establish(Connection& connection) noexcept {
  if (connection.state != State::connecting) return;
  connection.state = State::open;
  notify(connection, HEDDLE_EVENT_CONNECTED, ready_);
}

void Transport::doom(Connection& connection, const heddle_error& error) noexcept {
  if (connection.state >= State::doomed) return;
  connection.state = State::doomed;
  connection.error = error;
  notify(connection, HEDDLE_EVENT_FAILED, unsettled_);
}

void Transport::doom_all(const heddle_error& error) noexcept {
  for (const auto& [serial, connection] : connections_) doom(*connection, error);
}

// For use while reading the queue, when all that came earlier has been seen.
void Transport::fail(Connection& connection, const heddle_error& error) noexcept {
  if (connection.state >= State::failed) return;
  // A refusal explains the hang-up that follows it, even where we heard of the hang-up first.
  if (error.cause == HEDDLE_CAUSE_ACCESS) connection.error = error;
  doom(connection, error);
  connection.state = State::failed;
  for (Record& notice : unsettled_) {
    if (notice.connection != &connection) continue;
    move_to_back(notice, unsettled_, ready_);
    break;
  }
  drop_early(connection);
}

void Transport::release(Connection& connection) noexcept {
  connection.state = State::closed;
  notify(connection, HEDDLE_EVENT_RELEASED, unsettled_);
}

void Transport::drain() noexcept {
  // Each completion belongs to a record, so this many reach the last one that was queued, however fast more come.
  size_t budget = posted_work_ + chunks_.size() * batch_size + batch_size;
  while (budget > 0) {
    const size_t count = read_batch();
    if (count == 0) return;
    budget -= std::min(budget, count);
  }
}

// A closed endpoint may leave completions in the queue or drop them, so its records are free only after a drain.
void Transport::settle() noexcept {
  // Notices that the drain itself adds must wait for the next one.
  for (Record& notice : unsettled_) {
    notice.ticket = 1;
    if (notice.connection->queue != nullptr) queues_.wake(*notice.connection->queue);
  }
  drain();
  while (!unsettled_.empty() && unsettled_.front().ticket == 1) {
    Record& notice = unsettled_.front();
    Connection& connection = *notice.connection;
    if (notice.event.kind == HEDDLE_EVENT_RELEASED) {
      while (!connection.work.empty()) finish(connection.work.front(), HEDDLE_EVENT_RETURNED);
      idle_buffers_.splice(idle_buffers_.begin(), connection.receives);
    } else if (connection.state == State::doomed) {
      connection.state = State::failed;
      drop_early(connection);
    }
    move_to_back(notice, unsettled_, ready_);
  }
}

}  // namespace heddle::ofi
