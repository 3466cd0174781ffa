// How a side that sleeps is woken, without a fence in every post.
//
// A sleeper sets its state and then looks at the ring; a poster fills a record and then looks at that state. Each needs
// a fence between its two steps, and the poster's would wait for a cache line. So a side that has long been awake shows
// `spinning`, and its peer skips the fence. Before it next sleeps, it has the kernel run a fence on the peer's
// processor instead (membarrier), which is why both must have registered for that.
#pragma once

#include "layout.hpp"
#include "peer_socket.hpp"

namespace heddle::shm {

/// Registers this process for `fence_everywhere`. False if the kernel or a filter refuses.
bool register_for_membarrier() noexcept;
/// A fence on every processor that runs a process which has registered.
bool fence_everywhere() noexcept;

/// Tells the peer whether it must wake us.
class SleepState {
 public:
  enum Value : std::uint32_t { awake, spinning, wants_records, wants_room_too };

  SleepState() noexcept = default;
  SleepState(ControlBlock& own, bool may_spin) noexcept : word_(&own.sleep_state), may_spin_(may_spin) {}

  /// Returns whether `fence_everywhere` must follow, and not only a fence of our own.
  [[nodiscard]] bool request_wakeup(bool wants_room, std::uint64_t records_taken) noexcept {
    word_->store(wants_room ? wants_room_too : wants_records, std::memory_order_relaxed);
    spin_from_ = records_taken + records_before_spinning;
    return std::exchange(is_spinning_, false);
  }

  void spin_if_busy(std::uint64_t records_taken) noexcept {
    if (is_spinning_ || !may_spin_ || records_taken < spin_from_) return;
    is_spinning_ = true;
    word_->store(spinning, std::memory_order_relaxed);
  }

 private:
  static constexpr std::uint64_t records_before_spinning = 256;

  std::atomic<std::uint32_t>* word_ = nullptr;
  std::uint64_t spin_from_ = records_before_spinning;
  bool may_spin_ = false;
  bool is_spinning_ = false;
};

/// Wakes the peer, if it has asked for that.
class Doorbell {
 public:
  Doorbell() noexcept = default;
  Doorbell(ControlBlock& peer, const PeerSocket& socket) noexcept : peer_state_(&peer.sleep_state), socket_(&socket) {}

  /// After publishing a record, or else room.
  void ring(SleepState::Value least = SleepState::wants_records) const noexcept {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (peer_state_->load(std::memory_order_relaxed) != SleepState::spinning) [[unlikely]]
      fence_and_wake(least);
  }

 private:
  void fence_and_wake(SleepState::Value least) const noexcept;

  std::atomic<std::uint32_t>* peer_state_ = nullptr;
  const PeerSocket* socket_ = nullptr;
};

}  // namespace heddle::shm
