// A transport's completion queues.
//
// There is one, except under the tcp provider of libfabric 1.17, which visits every endpoint of a queue at each read.
// There the endpoints are spread over many, and an idle queue is parked: it is not read until its descriptor is ready.
//
// That provider also writes to a socket pair at each completion, and reads from it at the next poll, to wake other
// threads, of which we have none. It does not write again until it has read. So a queue that is busy is muted: its
// epoll set stops watching the pair, until someone wants to sleep on it.
#pragma once

#include <list>

#include "descriptors.hpp"
#include "domain.hpp"

namespace heddle::ofi {

struct CompletionQueue {
  Handle<fid_cq> handle;
  int descriptor = -1;  // unless sleeping on it is known to be safe
  size_t endpoints = 0;
  unsigned empty_reads = 0;  // in a row
  bool is_parked = false;
  std::optional<Watched> signal;  // the socket pair, where it can be muted
  unsigned busy_reads = 0;        // since anyone asked to sleep
  bool muted = false;
  std::list<CompletionQueue>::iterator self;
};

class CompletionQueues {
 public:
  CompletionQueues(const Domain& domain, size_t size);

  // Lives as long as the transport.
  CompletionQueue& first() const noexcept { return *first_; }
  // Adds every queue, later ones too, to the epoll set `waiter`. Its other members must carry no data.
  void report_to(int waiter);
  // Only after `report_to`, and before `attach`. Allows muting too.
  void use_several();

  // The queue for a new endpoint.
  CompletionQueue& attach();
  // That endpoint is closed, and its completions have been read.
  void detach(CompletionQueue& queue) noexcept;
  // The next `read` includes this queue.
  void activate(CompletionQueue& queue) noexcept;

  // Adds up `read_one(fid_cq*)` over the queues that may hold something.
  //
  // libfabric signals nothing for a message that it has fetched and found no buffer for. So a queue is parked only if
  // `has_spare_buffers`, and while no other holds completions that have used them up.
  size_t read(auto read_one, bool has_spare_buffers) noexcept {
    const size_t count = read_active(read_one);
    if (active_.size() == 1 && parked_.empty()) [[likely]]
      return count;
    if (count > 0) {
      if (++busy_reads_ % busy_reads_per_check == 0) activate_signalled();
      return count;
    }
    if (has_spare_buffers) park_idle();
    return activate_signalled() ? read_active(read_one) : 0;
  }
  bool may_sleep() noexcept;

 private:
  static constexpr unsigned busy_reads_per_check = 8;
  // Enough to pay for muting and unmuting.
  static constexpr unsigned busy_reads_to_mute = 16;

  size_t read_active(auto& read_one) noexcept {
    size_t total = 0;
    for (CompletionQueue& queue : active_) {
      const size_t count = read_one(queue.handle.get());
      queue.empty_reads = count == 0 ? queue.empty_reads + 1 : 0;
      if (count > 0 && !queue.muted && ++queue.busy_reads == busy_reads_to_mute) [[unlikely]]
        mute(queue);
      total += count;
    }
    return total;
  }

  CompletionQueue& open();
  void watch(CompletionQueue& queue) const;
  void mute(CompletionQueue& queue) const noexcept;
  bool unmute(CompletionQueue& queue) const noexcept;
  bool try_wait(CompletionQueue& queue) const noexcept;
  void park_idle() noexcept;
  bool activate_signalled() noexcept;

  const Domain& domain_;
  size_t size_;
  int waiter_ = -1;
  bool uses_several_ = false;
  unsigned busy_reads_ = 0;
  std::list<CompletionQueue> active_;
  std::list<CompletionQueue> parked_;
  CompletionQueue* first_;
};

}  // namespace heddle::ofi
