// Refilling a shared receive queue that was taken over from libmlx5.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#include "mlx5/barriers.hpp"
#include "mlx5/wqe.hpp"
#include "receive_buffers.hpp"

namespace heddle::verbs::mlx5 {

/// The queue is a linked list, since its WQEs complete in any order. Each WQE keeps its buffer for good, so that a
/// refill writes one link. The last of the list has no link yet, and is not given to the device.
class ReceiveList {
 public:
  /// A link and one data pointer.
  static constexpr std::uint32_t stride = 2 * unit_size;

  /// The device starts at WQE 0, and there must be a WQE for each buffer.
  ReceiveList(const mlx5dv_srq& queue, const ReceiveBuffers& buffers) noexcept
      : start_(static_cast<std::byte*>(queue.buf)), record_(queue.dbrec) {
    for (std::uint32_t index = 0; index < buffers.count(); ++index) {
      put_pointer(wqe(index) + sizeof(mlx5_wqe_srq_next_seg), buffers.slot(index), buffers.slot_size(), buffers.key());
      if (index != 0) append(static_cast<std::uint16_t>(index));
    }
    publish();
  }

  /// The slot's bytes stay as they are until `publish`.
  void append(std::uint16_t index) noexcept {
    ++linked_;
    put(std::exchange(last_, wqe(index)) + offsetof(mlx5_wqe_srq_next_seg, next_wqe_index), htobe16(index));
  }

  void publish() noexcept {
    const std::uint16_t linked = linked_;
    if (std::exchange(published_, linked) == linked) return;
    order_slots_before_record();
    *record_ = htobe32(linked);
  }

 private:
  [[nodiscard]] std::byte* wqe(std::uint32_t index) const noexcept { return start_ + std::size_t{index} * stride; }

  std::byte* start_;
  volatile __be32* record_;
  std::byte* last_ = start_;
  std::uint16_t linked_ = 0;
  std::uint16_t published_ = 0;
};

}  // namespace heddle::verbs::mlx5
