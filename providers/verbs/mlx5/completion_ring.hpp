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
  /// An entry of 128 bytes keeps the CQE in its second half.
  explicit CompletionRing(const mlx5dv_cq& queue) noexcept
      : first_(static_cast<const std::byte*>(queue.buf) + queue.cqe_size - sizeof(mlx5_cqe64)),
        end_(first_ + std::size_t{queue.cqe_cnt} * queue.cqe_size),
        stride_(queue.cqe_size),
        records_(queue.dbrec),
        doorbell_(reinterpret_cast<std::uintptr_t>(queue.cq_uar) + MLX5_CQ_DOORBELL),
        number_(queue.cqn) {}

  /// The next CQE, or null if the device has not written it.
  [[nodiscard]] const mlx5_cqe64* peek() const noexcept {
    const auto* entry = reinterpret_cast<const mlx5_cqe64*>(at_);
    const std::uint8_t op_own = *static_cast<const volatile std::uint8_t*>(&entry->op_own);
    // The owner bit is the parity of the lap. In the first lap, an entry that was never written has the right one.
    if (((op_own ^ lap_) & MLX5_CQE_OWNER_MASK) != 0 || op_own >> 4 == MLX5_CQE_INVALID) return nullptr;
    order_owner_before_entry();
    return entry;
  }

  void pop() noexcept {
    ++next_;
    at_ += stride_;
    if (at_ != end_) [[likely]]
      return;
    at_ = first_;
    ++lap_;
  }

  /// Lets the device reuse the entries that were popped.
  void release() noexcept {
    order_entries_before_record();
    records_[consumer_record] = htobe32(next_ & number_mask);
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

  const std::byte* first_;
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
