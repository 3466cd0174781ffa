// Polling and arming a completion queue that was taken over from libmlx5.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <cstddef>
#include <cstdint>

#include "address.hpp"
#include "mlx5/barriers.hpp"

namespace heddle::verbs::mlx5 {

class CompletionRing {
 public:
  /// No queue pair may use the queue yet. An entry of 128 bytes keeps the CQE in its second half.
  explicit CompletionRing(const mlx5dv_cq& queue) noexcept
      : first_(static_cast<std::byte*>(queue.buf) + queue.cqe_size - sizeof(mlx5_cqe64)),
        end_(first_ + std::size_t{queue.cqe_cnt} * queue.cqe_size),
        stride_(queue.cqe_size),
        records_(queue.dbrec),
        doorbell_(reinterpret_cast<std::uintptr_t>(queue.cq_uar) + MLX5_CQ_DOORBELL),
        number_(queue.cqn) {
    // The owner bit is the parity of the lap. libmlx5 leaves it at the first lap's, and relies on the opcode.
    for (std::byte* at = first_; at != end_; at += stride_) {
      at[offsetof(mlx5_cqe64, op_own)] = std::byte{MLX5_CQE_INVALID << 4 | MLX5_CQE_OWNER_MASK};
    }
  }

  /// Whether the device has written the next CQE.
  [[nodiscard]] bool has_entry() const noexcept { return is_written(at_, lap_); }

  /// Gives up to `limit` CQEs, at least 1, to `handle`, and then lets the device reuse them. Returns how many.
  template <class Handle>
  [[gnu::always_inline]] std::size_t drain(std::size_t limit, Handle handle) noexcept {
    // In locals, since the compiler must assume that each store of `handle` changes the members.
    const std::byte* at = at_;
    std::uint8_t lap = lap_;
    std::size_t left = limit;
    while (is_written(at, lap)) {
      order_owner_before_entry();
      handle(*reinterpret_cast<const mlx5_cqe64*>(at));
      at += stride_;
      if (at == end_) [[unlikely]] {
        at = first_;
        lap_ = ++lap;
      }
      if (--left == 0) break;
    }
    at_ = at;
    const std::size_t taken = limit - left;
    const std::uint32_t next = next_ += taken;
    order_entries_before_record();
    records_[consumer_record] = htobe32(next & number_mask);
    return taken;
  }

  /// ibv_req_notify_cq would name the consumer index that libmlx5 last knew. The device takes a request only if its
  /// sequence number, which counts the `events` so far, is the current one.
  void arm(std::uint32_t events) noexcept {
    const std::uint32_t request = (events & 3) << 28 | MLX5_CQ_DB_REQ_NOT | (next_ & number_mask);
    records_[arm_record] = htobe32(request);
    order_arm_record_before_doorbell();
    // All of a device's queues share this register, whatever their threads, so the store must be one piece.
    __atomic_store_n(reinterpret_cast<volatile std::uint64_t*>(doorbell_),
                     htobe64(std::uint64_t{request} << 32 | number_), __ATOMIC_RELAXED);
    flush_arm_doorbell();
  }

 private:
  static constexpr int consumer_record = 0;
  static constexpr int arm_record = 1;

  static bool is_written(const std::byte* at, std::uint8_t lap) noexcept {
    const std::uint8_t op_own = reinterpret_cast<const volatile mlx5_cqe64*>(at)->op_own;
    return ((op_own ^ lap) & MLX5_CQE_OWNER_MASK) == 0;
  }

  std::byte* first_;
  const std::byte* end_;
  std::size_t stride_;
  const std::byte* at_ = first_;
  std::uint8_t lap_ = 0;
  std::uint32_t next_ = 0;
  volatile __be32* records_;
  std::uintptr_t doorbell_;
  std::uint32_t number_;
};

}  // namespace heddle::verbs::mlx5
