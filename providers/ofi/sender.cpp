#include "sender.hpp"

#include <rdma/fi_rma.h>

#include <array>

#include "transfer_error.hpp"

namespace heddle::ofi {
namespace {

// Puts the next envelope in front of the data, and sends both. Returns what fi_send does.
ssize_t transmit(Connection& connection, const heddle_work& work, uint16_t packed, void* descriptor,
                 void* context) noexcept {
  Envelope envelope = connection.outgoing;
  envelope.packed = packed;
  std::byte* message = static_cast<std::byte*>(work.data) - sizeof envelope;
  std::memcpy(message, &envelope, sizeof envelope);
  const std::array parts{iovec{message, sizeof envelope + work.length},
                         iovec{const_cast<void*>(work.tail), work.tail_length}};
  const ssize_t result =
      work.tail_length == 0
          ? fi_send(connection.endpoint, message, parts[0].iov_len, descriptor, connection.destination, context)
          : fi_sendv(connection.endpoint, parts.data(), nullptr, parts.size(), connection.destination, context);
  if (result == 0) ++connection.outgoing.sequence;
  return result;
}

}  // namespace

heddle_result Sender::post(Connection& connection, const heddle_work& work, Role role, auto call) noexcept {
  if (connection.state != State::open) [[unlikely]]
    return HEDDLE_FAILED;
  if (!has_slot(connection)) [[unlikely]]
    return HEDDLE_FULL;
  const ssize_t result = reserve_record() ? call(descriptor_of(work.registration), &free_.front()) : -FI_ENOMEM;
  if (result != 0) [[unlikely]]
    return handle_refusal(connection, role, result);
  take_slot(connection);
  take_record(connection, role, work, connection.work);
  return HEDDLE_OK;
}

heddle_result Sender::send(Connection& connection, const heddle_work& work) noexcept {
  return post(connection, work, Role::send,
              [&](void* descriptor, void* context) { return transmit(connection, work, 0, descriptor, context); });
}

heddle_result Sender::write(Connection& connection, const heddle_work& work) noexcept {
  return post(connection, work, Role::write, [&](void* descriptor, void* context) {
    const iovec local{work.data, work.length};
    const fi_rma_iov remote{work.remote_address, work.length, work.remote_key};
    const fi_msg_rma message{.msg_iov = &local,
                             .desc = &descriptor,
                             .iov_count = 1,
                             .addr = connection.destination,
                             .rma_iov = &remote,
                             .rma_iov_count = 1,
                             .context = context};
    return fi_writemsg(connection.endpoint, &message, limits_.write_flags);
  });
}

heddle_result Sender::read(Connection& connection, const heddle_work& work) noexcept {
  return post(connection, work, Role::read, [&](void* descriptor, void* context) {
    return fi_read(connection.endpoint, work.data, work.length, descriptor, connection.destination, work.remote_address,
                   work.remote_key, context);
  });
}

heddle_result Sender::send_hello(Connection& connection) {
  Record& hello = buffers_.next();
  const ssize_t result = transmit(connection, {.data = hello.buffer + sizeof(Envelope)}, 0, hello.descriptor, &hello);
  if (result != 0) return handle_refusal(connection, Role::send, result);
  take_buffer(hello, connection, Role::hello);
  return HEDDLE_OK;
}

Record* Sender::open_pack(Connection& connection) noexcept try {
  if (!has_slot(connection)) return nullptr;
  Record& pack = buffers_.next();
  take_buffer(pack, connection, Role::pack);
  return &pack;
} catch (const std::exception&) {
  return nullptr;
}

heddle_result Sender::send_pack(Connection& connection, Record& pack) noexcept {
  if (connection.state != State::open) return HEDDLE_FAILED;
  const ssize_t result = transmit(connection, {.data = pack.buffer + sizeof(Envelope), .length = pack.event.length},
                                  pack.messages, pack.descriptor, &pack);
  return result == 0 ? HEDDLE_OK : handle_refusal(connection, Role::send, result);
}

void Sender::complete(Record& record, heddle_event_kind kind) noexcept {
  Records& work = record.connection->work;
  --posted_;
  if (work.size() > 1) --borrowed_slots_;
  if (record.buffer != nullptr) return buffers_.put_back(record, work);
  record.event.kind = kind;
  events_.add(record, work);
}

// Fails the connection, unless the post is worth trying again.
heddle_result Sender::handle_refusal(Connection& connection, Role role, ssize_t result) noexcept {
  // Work that libfabric has will give memory back. Without any, there is nothing to wait for.
  const bool has_work_out = connection.work.size() > (connection.pack != nullptr ? 1 : 0);
  if (result == -FI_EAGAIN && connection.shortage.persists()) result = -FI_ENOMEM;
  if (result == -FI_EAGAIN || (result == -FI_ENOMEM && has_work_out)) {
    refused_ = true;
    return HEDDLE_FULL;
  }
  events_.fail_after_drain(connection, transfer_error(domain_, role, {.err = static_cast<int>(-result)}, nullptr));
  return HEDDLE_FAILED;
}

void Sender::take_buffer(Record& buffer, Connection& connection, Role role) noexcept {
  take_slot(connection);
  buffer.role = role;
  buffer.connection = &connection;
  buffers_.take(buffer, connection.work);
}

// A stopped peer keeps the slots that it has, so each connection owns one and only borrows more. It may borrow as many
// as it leaves for others to borrow, and the last quarter is never lent: that is for new connections.
bool Sender::has_slot(const Connection& connection) const noexcept {
  const size_t held = connection.work.size();
  return held == 0 || (held < limits_.send_slots_per_connection &&
                       held + claimed_slots() < limits_.send_slots - limits_.send_slots / 4);
}

void Sender::take_slot(const Connection& connection) noexcept {
  ++posted_;
  if (!connection.work.empty()) ++borrowed_slots_;
}

void Sender::require_free_slot() const {
  if (claimed_slots() < limits_.send_slots) return;
  size_t live = 0;
  size_t stranded = 0;
  connections_.for_each([&](const Connection& connection) {
    connection.is_disconnected() ? stranded += connection.work.size() : ++live;
  });
  throw Failure(HEDDLE_CAUSE_LIMIT,
                "{} has no send slot for another connection: of {}, closed connections whose peers do not answer hold "
                "{}, and {} live ones have the rest. Resume or end stopped peers, or use another worker",
                domain_.label(), limits_.send_slots, stranded, live);
}

}  // namespace heddle::ofi
