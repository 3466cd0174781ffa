// A connection's own receive queue, on a device that has no shared one.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

#include "receive_requests.hpp"

namespace heddle::verbs {

class OwnReceives {
 public:
  /// Throws `Failure`.
  OwnReceives(const Device& device, std::uint32_t count, std::uint32_t slot_size, bool is_relaxed)
      : buffers_(device, count, count, slot_size, is_relaxed), requests_(buffers_) {}

  /// Posts every slot. Returns an errno.
  int start(ibv_qp& pair) noexcept {
    pair_ = &pair;
    return refill();
  }
  /// From now on nothing is posted, since a queue pair that has stopped would only flush it back.
  void stop() noexcept { pair_ = nullptr; }

  /// For each completion. The slot's bytes stay as they are until `refill`.
  const std::byte* take(std::uint32_t index) noexcept {
    --posted_;
    requests_.recycle(index);
    return buffers_.slot(index);
  }

  /// Returns an errno.
  int refill() noexcept {
    ibv_recv_wr* spent = requests_.take_spent();
    if (!pair_ || !spent) return 0;
    ibv_recv_wr* rejected = nullptr;
    const int error = ibv_post_recv(pair_, spent, &rejected);
    for (; spent && spent != rejected; spent = spent->next) ++posted_;
    return error;
  }

  [[nodiscard]] bool needs_refill() const noexcept { return requests_.any_spent(); }
  /// Whether the device has completed every slot that it was given.
  [[nodiscard]] bool is_drained() const noexcept { return posted_ == 0; }

 private:
  ReceiveBuffers buffers_;
  ReceiveRequests requests_;
  ibv_qp* pair_ = nullptr;
  std::uint32_t posted_ = 0;
};

}  // namespace heddle::verbs
