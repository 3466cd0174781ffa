#include "transport.hpp"

#include "transfer_error.hpp"

namespace heddle::ofi {

ConnectionInfo Transport::local_info(bool dialler, Token token) {
  return {.endpoint_type = domain_.info().ep_attr->type,
          .protocol = domain_.info().ep_attr->protocol,
          .dialler = dialler,
          .token = token,
          .max_message = static_cast<uint32_t>(limits_.max_message),
          .job = job_,
          .name = name_for(dialler)};
}

Connection& Transport::create_connection(const heddle_connection_params& params, heddle_address& address) {
  sender_.require_free_slot();
  const ConnectionInfo ours = local_info(params.dialler != 0, connections_.new_token());
  address = encode(ours);
  return connections_.add(*this, params.owner, ours.dialler, ours.token);
}

void Transport::connect(Connection& connection, const heddle_address& peer) {
  ConnectionInfo theirs = decode(peer, local_info(connection.dialler, connection.token), domain_.offer().address);
  connection.outgoing = {.secret = theirs.token.secret, .serial = theirs.token.serial};
  connection.largest_message = std::min<uint64_t>(limits_.max_message, theirs.max_message);
  connection.peer_name = std::move(theirs.name);
  receiver_.deepen_shared();
  start_connecting(connection);
  connection.state = State::connecting;
}

void Transport::disconnect(Connection& connection) noexcept {
  if (packer_.flush(connection) != HEDDLE_OK) complete(packer_.close_pack(connection), HEDDLE_EVENT_RETURNED);
  receiver_.drop_early(connection);
  connection.state = State::closing;
  start_closing(connection);
}

size_t Transport::poll(std::span<heddle_event> events) noexcept {
  errno = 0;  // so that a MemoryShortage does not count what the host program has left there
  packer_.end_bursts();
  reclaim();
  if (!events_.has_ready()) {
    progress_connections();
    if (events_.has_deferred()) [[unlikely]] {
      report_deferred();
    } else {
      read_batch();
    }
  }
  return events_.report(events);
}

bool Transport::arm() noexcept {
  // The next send must go at once, since only its completion can wake the caller for those that wait behind it.
  packer_.end_bursts();
  reclaim();
  // libfabric signals nothing when it stops refusing work, for example because it has finished connecting.
  const bool refused = sender_.was_refused();
  return may_sleep() && !refused && !receiver_.is_starved() && !events_.has_ready() && !events_.has_deferred();
}

void Transport::reclaim() noexcept {
  events_.reclaim([this](Record& record, Records& from) {
    if (record.role == Role::receive) return buffers_.put_back(record, from);
    if (record.role != Role::notice) return sender_.put_back(record, from);
    if (record.event.kind == HEDDLE_EVENT_RELEASED) {
      if (record.connection->queue != nullptr) queues_.detach(*record.connection->queue);
      connections_.erase(record.connection->token.serial);
    }
    from.erase(record.self);
  });
  receiver_.refill_shared();
}

// Returns how many completions there were.
size_t Transport::read_batch() noexcept {
  return queues_.read([this](fid_cq* queue) { return read_from(queue); }, receiver_.has_spare_buffers());
}

size_t Transport::read_from(fid_cq* queue) noexcept {
  std::array<fi_cq_msg_entry, batch_size> entries;
  const ssize_t count = fi_cq_read(queue, entries.data(), entries.size());
  if (count == -FI_EAGAIN) return 0;
  if (count < 0) [[unlikely]]
    return read_error(queue, static_cast<int>(-count));
  for (const fi_cq_msg_entry& entry : std::span{entries}.first(static_cast<size_t>(count))) {
    auto* record = static_cast<Record*>(entry.op_context);
    if (record == nullptr) [[unlikely]]
      continue;
    if (record->role != Role::receive) {
      complete(*record, HEDDLE_EVENT_COMPLETED);
    } else if (Connection* const greeter = receiver_.complete(*record, entry.len)) [[unlikely]] {
      on_hello(*greeter);
    }
  }
  receiver_.detect_loss();
  return static_cast<size_t>(count);
}

size_t Transport::read_error(fid_cq* queue, int code) noexcept {
  if (code != FI_EAVAIL) {
    const heddle_error error =
        make_error(cause_of(code), "fi_cq_read failed for {}: {}", domain_.label(), fi_strerror(code));
    connections_.for_each([&](Connection& connection) { events_.fail_now(connection, error); });
    return 0;
  }
  fi_cq_err_entry entry{};
  // An error without a context belongs to libfabric's own traffic, or to a peer's access that we refused.
  if (fi_cq_readerr(queue, &entry, 0) == 1 && entry.op_context != nullptr) {
    Record& record = *static_cast<Record*>(entry.op_context);
    if (record.connection != nullptr) {
      events_.fail_now(*record.connection, transfer_error(domain_, record.role, entry, queue));
    }
    record.role == Role::receive ? receiver_.discard(record) : complete(record, HEDDLE_EVENT_RETURNED);
  }
  receiver_.detect_loss();
  return 1;
}

void Transport::complete(Record& work, heddle_event_kind kind) noexcept {
  Connection& connection = *work.connection;
  if (work.role == Role::pack) packer_.complete(work, kind);
  sender_.complete(work, kind);
  if (work.role == Role::hello || (connection.state == State::closing && connection.work.empty())) [[unlikely]]
    on_work_done(connection);
}

void Transport::drain() noexcept {
  // Each completion belongs to a record, so this many reach the last one that was queued, however fast more come.
  for (size_t budget = sender_.posted() + buffers_.total() + batch_size; budget > 0;) {
    const size_t count = read_batch();
    if (count == 0) return;
    budget -= std::min(budget, count);
  }
}

// A closed endpoint may leave completions in the queue or drop them, so its records are free only after a drain.
void Transport::report_deferred() noexcept {
  events_.mark_deferred([this](Connection& connection) {
    if (connection.queue != nullptr) queues_.activate(*connection.queue);
  });
  drain();
  events_.add_marked([this](Connection& connection) {
    while (!connection.work.empty()) complete(connection.work.front(), HEDDLE_EVENT_RETURNED);
    buffers_.put_back(connection.receives);
  });
}

}  // namespace heddle::ofi
