// A direct data path in its separate steps, so that a test can vary each one or get it wrong.
#pragma once

#include <infiniband/mlx5dv.h>

#include <span>

#include "rig.hpp"

namespace rig {

/// 64-bit words, as they lie in the queue.
using Wqe = std::vector<uint64_t>;

mlx5dv_qp expose(const Qp& qp);
mlx5dv_srq expose(ibv_srq* srq);

class DirectQueue {
 public:
  DirectQueue(const Device& device, const Qp& qp) : device_(device), number_(qp->qp_num), queue_(expose(qp)) {}

  /// A signalled write to the device's own buffer, for the head of the queue, padded to whole blocks.
  Wqe inline_write(size_t remote_offset, std::span<const uint8_t> data) const;
  Wqe write(size_t remote_offset, ibv_sge source) const;

  void enqueue(const Wqe& wqe);
  void write_record() const;

 private:
  Wqe start_write(size_t remote_offset, size_t data_segments) const;

  const Device& device_;
  uint32_t number_;
  mlx5dv_qp queue_;
  uint16_t head_ = 0;
};

class Register {
 public:
  explicit Register(const Qp& qp) : queue_(expose(qp)) {}

  volatile uint64_t* next_half();
  /// Stores the first `words` of a WQE: one for a plain doorbell, all for BlueFlame.
  void ring(const Wqe& wqe, size_t words = 1);

 private:
  mlx5dv_qp queue_;
  size_t offset_ = 0;
};

class DirectCq {
 public:
  explicit DirectCq(const Device& device);

  /// Waits for the next CQE.
  mlx5_cqe64 take();
  /// Takes one, and requires it to be a successful send's. Returns its WQE index.
  uint16_t take_send();

  uint32_t arm_word(uint32_t sequence, bool solicited_only = false) const;
  void write_arm_record(uint32_t word) const;
  void ring_arm_doorbell(uint32_t word) const;
  void arm(uint32_t sequence, bool solicited_only = false) const;

 private:
  mlx5dv_cq cq_{};
  uint32_t consumed_ = 0;
};

}  // namespace rig
