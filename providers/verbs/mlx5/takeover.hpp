// Taking queues over from libmlx5, which must not post to them or poll them afterwards.
#pragma once

#include <cstdint>

#include "mlx5/completion_ring.hpp"
#include "mlx5/receive_list.hpp"
#include "mlx5/send_ring.hpp"
#include "queue_pair.hpp"

namespace heddle::verbs::mlx5 {

// These throw `Failure` if a queue is not laid out as the path expects.
CompletionRing take_completions(const Device& device, ibv_cq* queue);
ReceiveList take_receives(const Device& device, ibv_srq* queue, const ReceiveBuffers& buffers);

/// Gives a transport's queue pairs a doorbell register that no other thread writes. It must outlive them.
class ThreadDomain {
 public:
  /// Throws `Failure`.
  explicit ThreadDomain(Device& device);
  ThreadDomain(const ThreadDomain&) = delete;
  ThreadDomain& operator=(const ThreadDomain&) = delete;
  ~ThreadDomain();

  /// For a send ring of about `blocks`.
  [[nodiscard]] QueueShape shape_for(std::uint32_t blocks, std::uint32_t inline_bytes) const noexcept;

  /// Throws `Failure`.
  SendRing take_ring(ibv_qp* pair, const QueueShape& shape);

 private:
  Device& device_;
  Handle<ibv_td> thread_;
  Handle<ibv_pd> parent_;
  void* register_ = nullptr;  // known from the first queue pair
  Doorbell doorbell_;
};

}  // namespace heddle::verbs::mlx5
