// A transport's completion queues.
//
// There is one, except under the tcp provider of libfabric 1.17, which visits every endpoint of a queue at each read.
// There the endpoints are spread over many, and a queue that has gone quiet is not read until its descriptor says so.
//
// That provider also writes to a socket pair at each completion, and reads from it at the next poll, to wake other
// threads, of which we have none. It does not write again until it has read. So a queue that is busy is muted: its
// epoll set stops watching the pair, until someone wants to sleep on it.
#pragma once

#include <list>

#include "domain.hpp"
#include "guest.hpp"

namespace heddle::ofi {

struct Queue {
  Handle<fid_cq> handle;
  int descriptor = -1;  // unless sleeping on it is known to be safe
  size_t members = 0;
  unsigned empty_reads = 0;  // in a row
  bool dozes = false;
  std::optional<Watched> signal;  // the socket pair, where it can be muted
  unsigned busy_reads = 0;        // since anyone asked to sleep
  bool muted = false;
  std::list<Queue>::iterator self;
};

class Queues {
 public:
  Queues(const Domain& domain, size_t size);

  // Lives as long as the transport.
  Queue& first() const noexcept { return *first_; }
  // Adds every queue, later ones too, to the epoll set `waiter`. Its other members must carry no data.
  void report_to(int waiter);
  // Only after `report_to`, and before `join`. Allows muting too.
  void spread();
  bool is_spread() const noexcept { return is_spread_; }

  // The queue for a new endpoint.
  Queue& join();
  // That endpoint is closed, and its completions have been read.
  void leave(Queue& queue) noexcept;
  // The next `read` includes this queue.
  void wake(Queue& queue) noexcept;

  // Adds up `read_one(fid_cq*)` over the queues that may hold something.
  //
  // libfabric signals nothing for a message that it has fetched and found no buffer for. So a queue dozes off only if
  // `buffers_are_plenty`, and while no other holds completions that have used them up.
  size_t read(auto read_one, bool buffers_are_plenty) noexcept {
    const size_t count = read_awake(read_one);
    if (awake_.size() == 1 && dozing_.empty()) [[likely]]
      return count;
    if (count > 0) {
      if (++busy_reads_ % busy_reads_a_look == 0) wake_signalled();
      return count;
    }
    if (buffers_are_plenty) let_quiet_ones_doze();
    return wake_signalled() ? read_awake(read_one) : 0;
  }
  bool may_sleep() noexcept;

 private:
  static constexpr unsigned busy_reads_a_look = 8;
  // Enough to pay for muting and unmuting.
  static constexpr unsigned busy_reads_to_mute = 16;

  size_t read_awake(auto& read_one) noexcept {
    size_t total = 0;
    for (Queue& queue : awake_) {
      const size_t count = read_one(queue.handle.get());
      queue.empty_reads = count == 0 ? queue.empty_reads + 1 : 0;
      if (count > 0 && !queue.muted && ++queue.busy_reads == busy_reads_to_mute) [[unlikely]]
        mute(queue);
      total += count;
    }
    return total;
  }

  Queue& open();
  void watch(Queue& queue) const;
  void mute(Queue& queue) const noexcept;
  bool unmute(Queue& queue) const noexcept;
  bool is_safe_to_leave(Queue& queue) const noexcept;
  void let_quiet_ones_doze() noexcept;
  bool wake_signalled() noexcept;

  const Domain& domain_;
  size_t size_;
  int waiter_ = -1;
  bool is_spread_ = false;
  unsigned busy_reads_ = 0;
  std::list<Queue> awake_;
  std::list<Queue> dozing_;
  Queue* first_;
};

}  // namespace heddle::ofi
