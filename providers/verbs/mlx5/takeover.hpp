// Taking queues over from libmlx5, which must not post to them or poll them afterwards.
#pragma once

#include <cstdint>
#include <map>

#include "mlx5/completion_ring.hpp"
#include "mlx5/receive_list.hpp"
#include "mlx5/send_ring.hpp"
#include "queue_pair.hpp"

namespace heddle::verbs::mlx5 {

// These throw `Failure` if a queue is not laid out as the path expects.
CompletionRing take_completions(const Device& device, ibv_cq* queue);
ReceiveList take_receives(const Device& device, ibv_srq* queue, const ReceiveBuffers& buffers);

/// Gives a transport's queue pairs a doorbell register that no other thread writes. It must outlive them.
///
/// A host without write-combining has no BlueFlame, and before rdma-core 60 no thread domains either. Its registers are
/// shared, which needs no lock: they have no halves to take in turn, and each doorbell is one store.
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
  int refusal_ = 0;  // the errno, if there is none
  Handle<ibv_pd> parent_;
  std::map<void*, Doorbell> doorbells_;  // by register; a thread domain has one
};

}  // namespace heddle::verbs::mlx5
