// The UMR WQEs that bind and invalidate a type 2 memory window, with the fields that libmlx5 gives them.
//
// The first block has the control segment, and a UMR control segment that names the fields to change. The second is a
// key context with their values. A bind has a third, whose one KLM entry points into the region. Since the ring may
// wrap between any two, each is written by itself. The WQE that follows a UMR must have a fence.
#pragma once

#include <cstddef>
#include <cstdint>

#include "address.hpp"
#include "memory_windows.hpp"
#include "mlx5/send_ring.hpp"

namespace heddle::verbs::mlx5 {

inline constexpr std::uint32_t bind_blocks = 3;
inline constexpr std::uint32_t invalidate_blocks = 2;

/// Where a UMR goes.
struct UmrPlace {
  const SendRing& ring;
  std::uint32_t index;
  std::uint32_t queue_pair;
};

/// `key` is the window's present one. `check` is what the device must find, and `more_fields` what changes besides the
/// key's state, low byte and queue pair.
inline void put_umr_head(UmrPlace place, std::uint32_t blocks, std::uint32_t key, std::uint8_t check,
                         std::uint64_t more_fields) noexcept {
  constexpr std::uint32_t block_units = block_size / unit_size;
  mlx5_wqe_umr_ctrl_seg umr{};
  umr.flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE | MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET | check;
  umr.klm_octowords = htobe16(static_cast<std::uint16_t>((blocks - invalidate_blocks) * block_units));
  umr.mkey_mask = htobe64(MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE | MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY |
                          MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN | more_fields);
  std::byte* wqe = place.ring.block(place.index);
  put(put_control(wqe, Control(place.queue_pair, MLX5_OPCODE_UMR, blocks * block_units, false), place.index), umr);
  put(wqe + offsetof(mlx5_wqe_ctrl_seg, imm), htobe32(key));
}

inline void put_bind(UmrPlace place, const Binding& binding) noexcept {
  put_umr_head(place, bind_blocks, binding.window->rkey, MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE,
               MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN | MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR |
                   MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE | MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_READ |
                   MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE | MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_ATOMIC);
  mlx5_wqe_mkey_context_seg context{};
  if (binding.readable) context.access_flags |= MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ;
  if (binding.writable) context.access_flags |= MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE;
  context.qpn_mkey = htobe32(place.queue_pair << 8 | (binding.key & 0xff));
  context.start_addr = htobe64(binding.address);
  context.len = htobe64(binding.length);
  put(place.ring.block(place.index + 1), context);

  const mlx5_wqe_umr_klm_seg entry{.byte_count = htobe32(static_cast<std::uint32_t>(binding.length)),
                                   .mkey = htobe32(binding.region->lkey),
                                   .address = htobe64(binding.address)};
  std::memset(put(place.ring.block(place.index + 2), entry), 0, block_size - sizeof entry);
}

inline void put_invalidate(UmrPlace place, std::uint32_t key) noexcept {
  put_umr_head(place, invalidate_blocks, key, MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN, 0);
  mlx5_wqe_mkey_context_seg context{};
  context.free = MLX5_WQE_MKEY_CONTEXT_FREE;
  context.qpn_mkey = htobe32(number_mask << 8);  // no queue pair
  put(place.ring.block(place.index + 1), context);
}

}  // namespace heddle::verbs::mlx5
