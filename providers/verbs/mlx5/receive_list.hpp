// Refilling a shared receive queue that was taken over from libmlx5.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "mlx5/barriers.hpp"
#include "mlx5/wqe.hpp"
#include "receive_buffers.hpp"

namespace heddle::verbs::mlx5 {

/// The queue is a linked list, since its WQEs complete in any order. But a card is much slower on a shuffled list than
/// on an ascending one. So the slots pass through a ring of twice as many WQEs: each goes to the next WQE in memory,
/// which has nearly always completed by then. The list makes a detour round one that has not, for that lap only.
class ReceiveList {
 public:
  /// A link and one data pointer.
  static constexpr std::uint32_t stride = 2 * unit_size;

  /// The device starts at WQE 0. There must be at least two more WQEs than there will ever be slots.
  ReceiveList(const mlx5dv_srq& queue, const ReceiveBuffers& buffers) noexcept
      : first_(static_cast<Wqe*>(queue.buf)), last_(first_ + queue.tail), record_(queue.dbrec) {
    extend(buffers);
    publish();
  }

  /// Appends the slots by which `buffers` has grown.
  void extend(const ReceiveBuffers& buffers) noexcept {
    Wqe* const end = first_ + std::min<std::ptrdiff_t>(2 * std::ptrdiff_t{buffers.count()}, last_ - first_);
    for (; end_ < end; ++end_) straighten(*end_);
    state_of(*end_) = has_detour;
    for (; count_ < buffers.count(); ++count_) {
      put_pointer(reinterpret_cast<std::byte*>(&tail_->slot), buffers.slot(count_), buffers.slot_size(),
                  buffers.key(count_));
      advance(tail_);
    }
  }

  /// Appends the slot of a WQE that has completed, and returns it. Its bytes stay as they are until `publish`.
  [[gnu::always_inline]] std::byte* recycle(std::uint16_t index) noexcept {
    Wqe& completed = first_[index];
    Wqe* const filled = tail_;
    filled->slot = completed.slot;
    state_of(completed) &= ~is_posted;
    advance(filled);
    return reinterpret_cast<std::byte*>(be64toh(completed.slot.addr));
  }

  void publish() noexcept {
    const std::uint16_t linked = linked_;
    if (std::exchange(published_, linked) == linked) return;
    order_slots_before_record();
    *record_ = htobe32(linked);
  }

 private:
  struct Wqe {
    mlx5_wqe_srq_next_seg link;
    mlx5_wqe_data_seg slot;
  };
  static_assert(sizeof(Wqe) == stride);

  // The bits of a WQE's state, which lies in a byte that the device ignores.
  static constexpr std::uint8_t is_posted = 1;
  static constexpr std::uint8_t has_detour = 2;  ///< Its link is not to the next in memory.
  static std::uint8_t& state_of(Wqe& wqe) noexcept { return wqe.link.rsvd1[3]; }

  void link(Wqe& from, const Wqe* to) const noexcept {
    from.link.next_wqe_index = htobe16(static_cast<std::uint16_t>(to - first_));
  }
  void straighten(Wqe& wqe) const noexcept {
    link(wqe, &wqe + 1);
    state_of(wqe) = 0;
  }

  /// `filled` is the tail, which has been given a slot.
  [[gnu::always_inline]] void advance(Wqe* filled) noexcept {
    ++linked_;
    if (state_of(filled[1]) != 0) [[unlikely]]
      return advance_with_care();
    tail_ = filled + 1;
    state_of(*filled) = is_posted;
  }

  [[gnu::cold, gnu::noinline]] void advance_with_care() noexcept {
    Wqe& filled = *tail_;
    do {
      tail_ = tail_ + 1 == end_ ? first_ : tail_ + 1;
    } while (state_of(*tail_) & is_posted);
    straighten(*tail_);
    link(filled, tail_);
    state_of(filled) = tail_ == &filled + 1 ? is_posted : is_posted | has_detour;
  }

  Wqe* first_;
  Wqe* last_;
  Wqe* end_ = first_;   // of the ring; it is never posted, and its state stops the plain step
  Wqe* tail_ = first_;  // it has no slot yet, so the device does not look at it
  volatile __be32* record_;
  std::uint32_t count_ = 0;
  std::uint16_t linked_ = 0;
  std::uint16_t published_ = 0;
};

}  // namespace heddle::verbs::mlx5
