// A queue pair's send ring, and the two ways to tell the device of it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "mlx5/barriers.hpp"
#include "mlx5/wqe.hpp"

namespace heddle::verbs::mlx5 {

/// Half of the usual register of 512 bytes.
inline constexpr std::uint32_t max_flame_blocks = 4;

/// A register, shared by a transport's queue pairs. With BlueFlame it has two halves, which doorbells take in turn.
struct Doorbell {
  std::uintptr_t half = 0;    ///< The one to write next.
  std::uintptr_t toggle = 0;  ///< The bits in which the halves' addresses differ.
  std::uint32_t blocks = 0;   ///< The largest WQE that BlueFlame can carry: 0 to `max_flame_blocks`.
};

class SendRing {
 public:
  SendRing(const mlx5dv_qp& queue, Doorbell& doorbell) noexcept
      : start_(static_cast<std::byte*>(queue.sq.buf)),
        mask_(queue.sq.wqe_cnt - 1),
        record_(queue.dbrec + MLX5_SND_DBR),
        doorbell_(doorbell),
        may_flame_(doorbell.blocks != 0) {}

  [[nodiscard]] std::byte* block(std::uint32_t index) const noexcept {
    return start_ + std::size_t{index & mask_} * block_size;
  }

  [[nodiscard]] std::uint32_t blocks_from(std::uint32_t index) const noexcept { return (~index & mask_) + 1; }

  /// Copies to `at`, going on at the start of the ring if need be. Returns the end of the copy.
  [[gnu::always_inline]] std::byte* put_wrapping(std::byte* at, const void* data, std::size_t length) const noexcept {
    const auto* from = static_cast<const std::byte*>(data);
    const std::size_t room = block(mask_) + block_size - at;
    if (length > room) [[unlikely]] {
      std::memcpy(at, from, room);
      at = start_;
      from += room;
      length -= room;
    }
    return put_data(at, from, length);
  }

  /// Hands over `wqe`, which ends at index `end` and does not cross the end of the ring.
  [[gnu::always_inline]] void submit(const std::byte* wqe, std::uint32_t blocks, std::uint32_t end,
                                     std::uint32_t flags) noexcept {
    if (flags < may_flame_ && (blocks == 1 || blocks <= doorbell_.blocks)) [[likely]]
      return write_doorbell(end, [&](std::uintptr_t half) { blue_flame(half, wqe, blocks); });
    submit_for_fetch(wqe, end, flags);
  }

  /// Likewise for any WQE, which the device then fetches from the ring.
  [[gnu::always_inline]] void submit_for_fetch(const std::byte* wqe, std::uint32_t end, std::uint32_t flags) noexcept {
    deferred_ = wqe;
    may_flame_ = 0;
    if (!(flags & HEDDLE_POST_MORE)) ring(end);
  }

  /// Has the device fetch the WQEs up to index `end`, if it has not been told of them.
  [[gnu::always_inline]] void ring(std::uint32_t end) noexcept {
    if (!deferred_) return;
    std::uint64_t first_word = 0;
    std::memcpy(&first_word, deferred_, sizeof first_word);
    deferred_ = nullptr;
    may_flame_ = doorbell_.blocks != 0;
    // Other threads may share a register that has no BlueFlame, so the store must be one piece.
    write_doorbell(end, [&](std::uintptr_t half) {
      __atomic_store_n(reinterpret_cast<volatile std::uint64_t*>(half), first_word, __ATOMIC_RELAXED);
    });
  }

 private:
  using Wide [[gnu::vector_size(16), gnu::may_alias]] = std::uint64_t;

  template <class Write>
  [[gnu::always_inline]] void write_doorbell(std::uint32_t end, Write write) noexcept {
    Doorbell& doorbell = doorbell_;
    const std::uintptr_t half = doorbell.half;
    doorbell.half = half ^ doorbell.toggle;
    order_wqe_before_record();
    *record_ = htobe32(static_cast<std::uint16_t>(end));
    order_record_before_doorbell();
    write(half);
    flush_doorbell();
  }

  /// Writes the WQE itself to the register, which spares the device fetching it.
  [[gnu::always_inline]] static void blue_flame(std::uintptr_t half, const std::byte* wqe,
                                                std::uint32_t blocks) noexcept {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < max_flame_blocks; ++i) {
      copy_block(half + i * block_size, wqe + i * block_size);
      if (i + 1 == blocks) break;
    }
  }

  /// The register takes whole blocks, each byte once and in rising order, which memcpy does not promise.
  [[gnu::always_inline]] static void copy_block(std::uintptr_t address, const std::byte* source) noexcept {
    auto* to = reinterpret_cast<volatile Wide*>(address);
    const auto* from = reinterpret_cast<const Wide*>(source);
    // A load between the stores could make the processor send a part of its write-combining buffer.
    const Wide first = from[0];
    const Wide second = from[1];
    const Wide third = from[2];
    const Wide fourth = from[3];
    to[0] = first;
    to[1] = second;
    to[2] = third;
    to[3] = fourth;
  }

  std::byte* start_;
  std::uint32_t mask_;
  volatile __be32* record_;
  Doorbell& doorbell_;
  /// 1 if there is BlueFlame and no WQE is deferred, and otherwise 0. So only flags of 0 can be below it.
  std::uint32_t may_flame_;
  const std::byte* deferred_ = nullptr;  // the last WQE, if no doorbell has followed it
};

}  // namespace heddle::verbs::mlx5
