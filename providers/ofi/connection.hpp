// The state of a connection, and the records that stand for everything in flight.
#pragma once

#include <rdma/fi_endpoint.h>

#include <cerrno>
#include <chrono>
#include <ctime>
#include <list>
#include <type_traits>

#include "address.hpp"

namespace heddle::ofi {

using Clock = std::chrono::steady_clock;

// Changes every few milliseconds, and costs no system call.
inline long coarse_tick() noexcept {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_nsec;
}

// libfabric answers FI_EAGAIN also when it has no memory for a post, and only errno tells. That may be left over from
// something that was got round, so it has to come several times in a row.
class MemoryShortage {
 public:
  // Call right after each FI_EAGAIN.
  bool persists() noexcept {
    count_ = std::exchange(errno, 0) == ENOMEM ? count_ + 1 : 0;
    return count_ >= 3;
  }

 private:
  unsigned count_ = 0;
};

class Transport;
struct Connection;
struct Queue;

// A piece of work, a receive buffer or a notice. It moves between lists by splicing, so that the data path allocates
// nothing: idle, posted, ready (an event that waits for `poll`), lent (the core is looking at it), idle again.
struct Record {
  enum class Role : uint8_t { send, write, read, receive, greeting, pack, notice };

  fi_context2 scratch;  // libfabric's while posted, under FI_CONTEXT and FI_CONTEXT2; its address is the context
  Role role;
  uint16_t messages;       // in a pack that is sent; or in one that has come, after that in `event`
  Connection* connection;  // null while posted to a shared receive queue
  heddle_event event;
  std::byte* buffer;  // receives, greetings and packs only
  void* descriptor;   // of `buffer`
  uint64_t ticket;    // receives and packs are numbered in order, and a packed send has its pack's
  std::list<Record>::iterator self;
};
static_assert(std::is_standard_layout_v<Record> && offsetof(Record, scratch) == 0);

using Records = std::list<Record>;

inline Record& append(Records& list, Record::Role role) {
  Record& record = list.emplace_back(Record{.role = role});
  record.self = std::prev(list.end());
  return record;
}
inline void move_to_back(Record& record, Records& from, Records& to) noexcept {
  to.splice(to.end(), from, record.self);
}
inline void move_to_front(Record& record, Records& from, Records& to) noexcept {
  to.splice(to.begin(), from, record.self);
}

struct Connection {
  enum class State : uint8_t {
    created,
    connecting,
    open,
    doomed,   // broken; FAILED waits for the messages that came first
    failed,   // FAILED is out
    closing,  // disconnected; libfabric may still hold its work
    closed    // RELEASED is on its way
  };

  bool is_disconnected() const noexcept { return state >= State::closing; }

  Transport& transport;
  void* owner;
  bool dialler;
  Token token;
  State state = State::created;

  fid_ep* endpoint = nullptr;              // what work is posted to
  Queue* queue = nullptr;                  // MSG only
  fi_addr_t destination = FI_ADDR_UNSPEC;  // RDM only
  Envelope outgoing{};                     // of the next message
  uint16_t expected = 0;                   // the sequence number to deliver next
  uint32_t early = 0;                      // messages that came ahead of it

  size_t largest_message = 0;   // that both sides' buffers hold
  Record* pack = nullptr;       // in `work`, but not yet with libfabric
  uint64_t burst_turn = 0;      // a send belongs to a burst if it comes in this turn,
  Clock::time_point burst_end;  // and before this

  Records packed;    // sends whose copies are in packs
  Records work;      // posted
  Records receives;  // posted, where the connection has its own receive queue
  Records notices;   // set aside for CONNECTED, FAILED and RELEASED, so that reporting them cannot fail
  std::string peer_name;
  Handle<fid_ep> own_endpoint;  // MSG only; declared after the records, so that it lets go of them first
  MemoryShortage shortage;
  heddle_error error{};
};

}  // namespace heddle::ofi
