#include "bell.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>

namespace heddle::shm {

bool obey_barriers() noexcept { return ::syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) == 0; }

bool fence_everywhere() noexcept { return ::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) == 0; }

[[gnu::noinline]] void Bell::ring(State least) const noexcept {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (peer_->load(std::memory_order_relaxed) >= least && peer_->exchange(wary, std::memory_order_relaxed) != wary) {
    line_->wake_peer();
  }
}

}  // namespace heddle::shm
