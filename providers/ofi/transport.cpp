// The life of a connection, and posting work.
#include "transport.hpp"

#include <rdma/fi_rma.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "variants.hpp"

namespace heddle::ofi {
namespace {

using State = Connection::State;
using Role = Record::Role;

// Some providers claim no limit, and yet count bytes in an int.
constexpr size_t largest_transfer = size_t{1} << 30;

// Over sockets a round trip costs as much as copying 256 KiB, and a slot costs no memory.
size_t default_message_size(const Offer& offer) noexcept {
  return sizeof(heddle_header) + (is_stream(offer) ? 262144 : 16384);
}
size_t default_receive_slots(const Offer& offer) noexcept { return is_stream(offer) ? 128 : 32; }

}  // namespace

Transport::Transport(Offer offer, const Settings& settings, size_t queue_size)
    : domain_{std::move(offer)},
      queues_{domain_, queue_size},
      max_message_{std::min(settings.message_size.value_or(default_message_size(domain_.offer())) + sizeof(Envelope),
                            domain_.info().ep_attr->max_msg_size) -
                   sizeof(Envelope)},
      receive_slots_{std::min(settings.receive_slots.value_or(default_receive_slots(domain_.offer())),
                              domain_.info().rx_attr->size)},
      connection_work_limit_{std::min<size_t>(domain_.info().tx_attr->size, 256)},
      job_{domain_.is("psm3") ? psm3::job_digest() : 0} {
  if (domain_.is("efa")) max_message_ = std::min(max_message_, efa::largest_message);
  write_flags_ |= domain_.info().tx_attr->op_flags & FI_TRANSMIT_COMPLETE;
  if (domain_.has_exact_keys()) flags_ |= HEDDLE_CAP_ONE_SIDED;
  if (domain_.wants_local_registration()) flags_ |= HEDDLE_CAP_REGISTER_LOCAL;
  const bool is_software = !domain_.has_mode(FI_MR_LOCAL) && (domain_.offer().flags & HEDDLE_DEVICE_RDMA) == 0;
  if (is_software) flags_ |= HEDDLE_CAP_CHEAP_REGISTRATION;
  if (is_software && is_stream(domain_.offer()) && domain_.info().tx_attr->iov_limit >= 2) flags_ |= HEDDLE_CAP_TAIL;
  packs_ = is_software;
  if (domain_.offer().address) flags_ |= HEDDLE_CAP_ADDRESS_BOUND;
}

void Transport::describe(heddle_capabilities& capabilities) const noexcept {
  capabilities.device = domain_.offer().device.c_str();
  capabilities.path = name_of(domain_.info().ep_attr->type);
  capabilities.flags = flags_;
  capabilities.device_flags = domain_.offer().flags;
  capabilities.max_message = static_cast<uint32_t>(max_message_);
  capabilities.receive_slots = static_cast<uint32_t>(receive_slots_);
  capabilities.max_transfer = std::min(domain_.info().ep_attr->max_msg_size, largest_transfer);
}

Card Transport::card_for(const Connection& connection) {
  return {.endpoint_type = domain_.info().ep_attr->type,
          .protocol = domain_.info().ep_attr->protocol,
          .dialler = connection.dialler,
          .token = connection.token,
          .max_message = static_cast<uint32_t>(max_message_),
          .job = job_,
          .name = name_for(connection.dialler)};
}

Connection& Transport::create_connection(const heddle_connection_params& params, heddle_address& address) {
  require_free_slot();
  while (connections_.contains(++last_serial_)) continue;  // only after 2^32 connections
  auto connection = std::make_unique<Connection>(Connection{.transport = *this,
                                                            .owner = params.owner,
                                                            .dialler = params.dialler != 0,
                                                            .token = {random_bits(), last_serial_}});
  for (int i = 0; i < 3; ++i) append(connection->notices, Role::notice).connection = connection.get();
  address = encode(card_for(*connection));
  return *connections_.emplace(last_serial_, std::move(connection)).first->second;
}

void Transport::connect(Connection& connection, const heddle_address& peer) {
  Card card = decode(peer, card_for(connection), domain_.offer().address);
  connection.outgoing = {.secret = card.token.secret, .serial = card.token.serial};
  connection.largest_message = std::min<uint64_t>(max_message_, card.max_message);
  connection.peer_name = std::move(card.name);
  if (shared_receiver_ != nullptr) {
    // Here rather than in `poll`, so that a lack of memory is reported.
    const size_t depth = std::max(shared_depth_, shared_depth());
    post_receives(shared_receiver_, shared_receives_, depth, nullptr);
    shared_depth_ = depth;
  }
  start(connection);
  connection.state = State::connecting;
}

void Transport::disconnect(Connection& connection) noexcept {
  end_packing(connection);
  drop_early(connection);
  stop(connection);
}

Connection* Transport::find(const Envelope& envelope) noexcept {
  const auto found = connections_.find(envelope.serial);
  return found != connections_.end() && found->second->token.secret == envelope.secret ? found->second.get() : nullptr;
}

// A stopped peer keeps the slots that it has, so each connection owns one and only borrows more. It may borrow as many
// as it leaves for others to borrow, and the last quarter is never lent: that is for new connections.
bool Transport::has_room(const Connection& connection) const noexcept {
  const size_t held = connection.work.size();
  return held == 0 || (held < connection_work_limit_ && held + claimed_slots() < work_limit_ - work_limit_ / 4);
}

void Transport::require_free_slot() const {
  if (claimed_slots() < work_limit_) return;
  size_t live = 0;
  size_t stranded = 0;
  for (const auto& [serial, connection] : connections_) {
    if (connection->is_disconnected()) {
      stranded += connection->work.size();
    } else {
      ++live;
    }
  }
  throw Failure{HEDDLE_CAUSE_LIMIT,
                "{} has no send slot for another connection: of {}, closed connections whose peers do not answer hold "
                "{}, and {} live ones have the rest. Resume or end stopped peers, or use another worker",
                domain_.label(),
                work_limit_,
                stranded,
                live};
}

void Transport::add_work(Record& record, Records& from, Connection& connection) noexcept {
  ++posted_work_;
  if (!connection.work.empty()) ++borrowed_slots_;
  record.connection = &connection;
  move_to_back(record, from, connection.work);
}

bool Transport::add_idle_work() noexcept try {
  append(idle_work_, Role::send);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

heddle_result Transport::refuse(Connection& connection, Role role, ssize_t result) noexcept {
  // Work that libfabric has will give memory back. Without any, there is nothing to wait for.
  const bool has_work_out = connection.work.size() > (connection.pack != nullptr ? 1 : 0);
  if (result == -FI_EAGAIN && connection.shortage.persists()) result = -FI_ENOMEM;
  if (result == -FI_EAGAIN || (result == -FI_ENOMEM && has_work_out)) {
    refused_ = true;
    return HEDDLE_FULL;
  }
  doom(connection, transfer_error(role, static_cast<int>(-result), 0, nullptr));
  return HEDDLE_FAILED;
}

template <typename Call>
heddle_result Transport::post(Connection& connection, const heddle_work& work, Role role, Call call) noexcept {
  if (connection.state != State::open) [[unlikely]]
    return HEDDLE_FAILED;
  if (connection.pack != nullptr) {
    if (const heddle_result result = send_pack(connection); result != HEDDLE_OK) return result;
  }
  if (!has_room(connection)) [[unlikely]]
    return HEDDLE_FULL;
  if (idle_work_.empty() && !add_idle_work()) [[unlikely]]
    return refuse(connection, role, -FI_ENOMEM);
  Record& record = idle_work_.front();
  const ssize_t result = call(&record.scratch, descriptor_of(work.registration));
  if (result != 0) [[unlikely]]
    return refuse(connection, role, result);
  record.role = role;
  record.event = {.owner = connection.owner, .data = work.context};
  add_work(record, idle_work_, connection);
  return HEDDLE_OK;
}

ssize_t Transport::transmit(Connection& connection, const heddle_work& work, uint16_t packed, void* descriptor,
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

heddle_result Transport::send_alone(Connection& connection, const heddle_work& work) noexcept {
  return post(connection, work, Role::send,
              [&](void* context, void* descriptor) { return transmit(connection, work, 0, descriptor, context); });
}

heddle_result Transport::write(Connection& connection, const heddle_work& work) noexcept {
  return post(connection, work, Role::write, [&](void* context, void* descriptor) {
    const iovec local{work.data, work.length};
    const fi_rma_iov remote{work.remote_address, work.length, work.remote_key};
    const fi_msg_rma message{.msg_iov = &local,
                             .desc = &descriptor,
                             .iov_count = 1,
                             .addr = connection.destination,
                             .rma_iov = &remote,
                             .rma_iov_count = 1,
                             .context = context};
    return fi_writemsg(connection.endpoint, &message, write_flags_);
  });
}

heddle_result Transport::read(Connection& connection, const heddle_work& work) noexcept {
  return post(connection, work, Role::read, [&](void* context, void* descriptor) {
    return fi_read(connection.endpoint, work.data, work.length, descriptor, connection.destination, work.remote_address,
                   work.remote_key, context);
  });
}

}  // namespace heddle::ofi
