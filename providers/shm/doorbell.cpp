#include "doorbell.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>

namespace heddle::shm {

bool register_for_membarrier() noexcept {
  return ::syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) == 0;
}

bool fence_everywhere() noexcept { return ::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) == 0; }

[[gnu::noinline]] void Doorbell::fence_and_wake(SleepState::Value least) const noexcept {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (peer_state_->load(std::memory_order_relaxed) < least) return;
  if (peer_state_->exchange(SleepState::awake, std::memory_order_relaxed) != SleepState::awake) socket_->wake_peer();
}

}  // namespace heddle::shm
