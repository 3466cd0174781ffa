// The state of a connection, and the records that stand for everything in flight.
#pragma once

#include <rdma/fi_endpoint.h>

#include <chrono>
#include <list>
#include <unordered_map>

#include "address.hpp"

namespace heddle::ofi {

using Clock = std::chrono::steady_clock;

class Transport;
struct CompletionQueue;
struct Connection;

enum class Role : uint8_t { send, write, read, receive, hello, pack, notice };

// A piece of work, a receive buffer or a notice. It moves between lists by splicing, so that the data path allocates
// nothing: free, posted, ready (an event that waits for `poll`), reported (the core is looking at it), free again.
struct Record {
  fi_context2 context;  // libfabric's while posted, under FI_CONTEXT and FI_CONTEXT2
  Role role;
  bool is_due;             // a deferred notice that waits only for the drain under way
  uint16_t messages;       // in a pack that is sent; or in one that has come, after that in `event`
  Connection* connection;  // null while posted to a shared receive queue
  heddle_event event;
  std::byte* buffer;  // receives, hellos and packs only
  void* descriptor;   // of `buffer`
  uint64_t number;    // receives and packs are numbered in order, and a packed send has its pack's
  std::list<Record>::iterator self;
};
static_assert(std::is_standard_layout_v<Record> && offsetof(Record, context) == 0);

using Records = std::list<Record>;

inline Record& append(Records& list, Role role) {
  Record& record = list.emplace_back(Record{.role = role});
  record.self = std::prev(list.end());
  return record;
}
inline void move_to_back(Record& record, Records& from, Records& to) noexcept {
  to.splice(to.end(), from, record.self);
}

// Moves the event of a pack that has come on to its next message.
inline void unpack_next(Record& pack) noexcept {
  const std::byte* const place = static_cast<const std::byte*>(pack.event.data) + pack.event.length;
  pack.event.length = load<PackedLength>(place);
  pack.event.data = place + sizeof(PackedLength);
  --pack.messages;
}

enum class State : uint8_t {
  created,
  connecting,
  open,
  failing,  // broken; FAILED waits for the messages that came first
  failed,   // FAILED is out
  closing,  // disconnected; libfabric may still hold its work
  closed    // RELEASED is on its way
};

struct Connection {
  bool is_disconnected() const noexcept { return state >= State::closing; }

  Transport& transport;
  void* owner;
  bool dialler;
  Token token;
  State state = State::created;
  size_t largest_message = 0;  // that both sides' buffers hold
  std::string peer_name;

  // The Sender's.
  Envelope outgoing{};  // of the next message
  Records work;         // posted
  MemoryShortage shortage;

  // The Packer's.
  Record* pack = nullptr;       // in `work`, but not yet with libfabric
  Records packed;               // sends whose copies are in packs
  uint64_t burst_turn = 0;      // a send belongs to a burst if it comes in this turn,
  Clock::time_point burst_end;  // and before this

  // The Receiver's.
  uint16_t expected = 0;  // the sequence number to deliver next
  uint32_t early = 0;     // messages that came ahead of it
  Records receives;       // posted, where the connection has its own receive queue

  // For Events.
  Records notices;  // set aside for CONNECTED, FAILED and RELEASED, so that reporting them cannot fail
  heddle_error error{};

  fid_ep* endpoint = nullptr;              // what work is posted to
  fi_addr_t destination = FI_ADDR_UNSPEC;  // RDM only
  CompletionQueue* queue = nullptr;        // MSG only
  Handle<fid_ep> own_endpoint;             // MSG only; declared after the records, so that it lets go of them first
};

// Owns a transport's connections, by their serial numbers.
class ConnectionTable {
 public:
  size_t size() const noexcept { return by_serial_.size(); }
  void for_each(auto visit) const {
    for (const auto& [serial, connection] : by_serial_) visit(*connection);
  }
  Connection* find(const Envelope& envelope) const noexcept {
    const auto found = by_serial_.find(envelope.serial);
    return found != by_serial_.end() && found->second->token.secret == envelope.secret ? found->second.get() : nullptr;
  }

  Token new_token() {
    while (by_serial_.contains(++last_serial_)) continue;  // only after 2^32 connections
    return {random_bits(), last_serial_};
  }
  Connection& add(Transport& transport, void* owner, bool dialler, Token token) {
    auto connection = std::make_unique<Connection>(Connection{transport, owner, dialler, token});
    for (int i = 0; i < 3; ++i) append(connection->notices, Role::notice).connection = connection.get();
    return *by_serial_.emplace(token.serial, std::move(connection)).first->second;
  }
  void erase(uint32_t serial) noexcept { by_serial_.erase(serial); }

 private:
  std::unordered_map<uint32_t, std::unique_ptr<Connection>> by_serial_;
  uint32_t last_serial_ = 0;
};

}  // namespace heddle::ofi
