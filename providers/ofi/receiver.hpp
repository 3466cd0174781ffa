// Keeps receives posted, and delivers messages in order.
#pragma once

#include "buffer_pool.hpp"
#include "events.hpp"

namespace heddle::ofi {

class Receiver {
 public:
  Receiver(const Domain& domain, const Limits& limits, const ConnectionTable& connections, BufferPool& buffers,
           Events& events) noexcept
      : domain_{domain}, limits_{limits}, connections_{connections}, buffers_{buffers}, events_{events} {}

  // All connections receive through `queue` from now on. Null while it is closed.
  void share(fid_ep* queue) noexcept { shared_queue_ = queue; }
  // Once the shared queue is closed, and its completions have been read.
  void reclaim_shared() noexcept { buffers_.put_back(shared_); }
  // For each new connection, rather than in `poll`, so that a lack of memory is reported.
  void deepen_shared();
  void refill_shared() noexcept {
    if (shared_.size() < shared_depth_ && shared_queue_ != nullptr) refill(nullptr);
  }
  bool is_starved() const noexcept { return shared_queue_ != nullptr && shared_.empty() && shared_depth_ > 0; }
  // Each peer may hold one buffer with part of a message.
  bool has_spare_buffers() const noexcept { return shared_.size() > connections_.size(); }
  // Fills the connection's own receive queue.
  void fill(Connection& connection) { post(&connection, limits_.receive_slots); }

  // Returns the message's connection if it was that one's hello.
  Connection* complete(Record& receive, size_t length) noexcept;
  void discard(Record& receive) noexcept { buffers_.put_back(receive, posted_by(receive.connection)); }
  // After each batch of completions.
  void detect_loss() noexcept {
    if (!early_.empty()) [[unlikely]]
      fail_those_with_gaps();
  }
  void drop_early(Connection& connection) noexcept;

 private:
  // For these three, null means the shared queue.
  Records& posted_by(Connection* connection) noexcept { return connection != nullptr ? connection->receives : shared_; }
  void post(Connection* connection, size_t depth);
  void refill(Connection* connection) noexcept;

  void deliver(Record& record, Records& from) noexcept;
  void keep_early(Record& record, Records& from) noexcept;
  void deliver_early(Connection& connection) noexcept;
  void fail_those_with_gaps() noexcept;

  const Domain& domain_;
  const Limits& limits_;
  const ConnectionTable& connections_;
  BufferPool& buffers_;
  Events& events_;
  fid_ep* shared_queue_ = nullptr;
  Records shared_;  // posted to it
  size_t shared_depth_ = 0;
  MemoryShortage shortage_;
  Records early_;  // messages that came out of order
  uint64_t last_number_ = 0;
};

}  // namespace heddle::ofi
