// How a side that sleeps is woken, without a fence in every post.
//
// A sleeper sets its bell and then looks at the ring; a poster fills a slot and then looks at the bell. Each needs a
// fence between its two steps, and the poster's would wait for a cache line. So a side that has long been awake shows
// `spinning`, and its peer skips the fence. Before it next sleeps, it has the kernel run a fence on the peer's
// processor instead (membarrier), which is why both must have registered for that.
#pragma once

#include "layout.hpp"
#include "line.hpp"

namespace heddle::shm {

/// Registers this process for `fence_everywhere`. False if the kernel or a filter refuses.
bool obey_barriers() noexcept;
/// A fence on every processor that runs a process which has registered.
bool fence_everywhere() noexcept;

class Bell {
 public:
  enum State : std::uint32_t { wary, spinning, wants_records, wants_room_too };

  Bell() noexcept = default;
  Bell(Board& own, Board& peer, const Line& line, bool may_spin) noexcept
      : peer_(&peer.bell), own_(&own.bell), line_(&line), may_spin_(may_spin) {}

  /// After publishing a record, or else room.
  void tell_peer(State least = wants_records) const noexcept {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (peer_->load(std::memory_order_relaxed) != spinning) [[unlikely]]
      ring(least);
  }

  /// Returns whether `fence_everywhere` must follow, and not only a fence of our own.
  [[nodiscard]] bool set(bool wants_room) noexcept {
    own_->store(wants_room ? wants_room_too : wants_records, std::memory_order_relaxed);
    was_set_lately_ = true;
    return std::exchange(is_spinning_, false);
  }

  /// After each stretch of the ring.
  void note_busy() noexcept {
    if (std::exchange(was_set_lately_, false) || !may_spin_ || std::exchange(is_spinning_, true)) return;
    own_->store(spinning, std::memory_order_relaxed);
  }

 private:
  void ring(State least) const noexcept;

  std::atomic<std::uint32_t>* peer_ = nullptr;
  std::atomic<std::uint32_t>* own_ = nullptr;
  const Line* line_ = nullptr;
  bool may_spin_ = false;
  bool is_spinning_ = false;
  bool was_set_lately_ = false;
};

}  // namespace heddle::shm
