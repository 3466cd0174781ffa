// The segments of a send WQE. All fields are big-endian.
//
// A WQE is a control segment, a remote address unless it is a send, an atomic's operands, and then its data or a
// pointer to that. Its size counts 16-byte units, and it takes whole 64-byte blocks of the ring.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "common/copy.hpp"
#include "heddle/provider.h"

namespace heddle::verbs::mlx5 {

inline constexpr std::uint32_t unit_size = 16;
inline constexpr std::uint32_t block_size = MLX5_SEND_WQE_BB;

// Where the caller's bytes start in an inline WQE.
inline constexpr std::uint32_t send_data_offset = unit_size + sizeof(mlx5_wqe_inl_data_seg) + sizeof(heddle_header);
inline constexpr std::uint32_t write_data_offset = unit_size + unit_size + sizeof(mlx5_wqe_inl_data_seg);

constexpr std::uint32_t units_for(std::size_t bytes) noexcept {
  return static_cast<std::uint32_t>(bytes + unit_size - 1) / unit_size;
}
constexpr std::uint32_t blocks_for(std::size_t bytes) noexcept {
  return static_cast<std::uint32_t>(bytes + block_size - 1) / block_size;
}

/// Stores `value` at any alignment, and returns its end.
template <class Value>
std::byte* put(std::byte* at, Value value) noexcept {
  std::memcpy(at, &value, sizeof value);
  return at + sizeof value;
}

/// A control segment but for its index. A connection makes one in advance for each common kind of WQE.
struct alignas(unit_size) Control {
  Control(std::uint32_t queue_pair, std::uint8_t opcode, std::uint32_t units, bool signalled) noexcept
      : first(htobe64(std::uint64_t{opcode} << 32 | queue_pair << 8 | units)),
        second(htobe64(signalled ? std::uint64_t{MLX5_WQE_CTRL_CQ_UPDATE} << 32 : 0)) {}

  std::uint64_t first;
  std::uint64_t second;
};

inline std::byte* put_control(std::byte* wqe, const Control& control, std::uint32_t index) noexcept {
  std::memcpy(wqe, &control, sizeof control);
  put(wqe + 1, htobe16(static_cast<std::uint16_t>(index)));
  return wqe + sizeof control;
}

// These change the control segment of `wqe`.
inline void set_units(std::byte* wqe, std::uint32_t units) noexcept { wqe[7] = static_cast<std::byte>(units); }
inline void set_signalled(std::byte* wqe) noexcept {
  wqe[offsetof(mlx5_wqe_ctrl_seg, fm_ce_se)] = std::byte{MLX5_WQE_CTRL_CQ_UPDATE};
}
/// After `set_signalled`. The WQE then waits for the UMRs before it.
inline void add_small_fence(std::byte* wqe) noexcept {
  wqe[offsetof(mlx5_wqe_ctrl_seg, fm_ce_se)] |= std::byte{MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE};
}

inline std::byte* put_remote(std::byte* at, std::uint64_t address, std::uint64_t key) noexcept {
  return put(put(at, htobe64(address)), htobe64(key << 32));
}

inline std::byte* put_operands(std::byte* at, std::uint64_t swap_or_add, std::uint64_t compare) noexcept {
  return put(put(at, htobe64(swap_or_add)), htobe64(compare));
}

/// To the device, a length of 0 means 2 GiB.
inline std::byte* put_pointer(std::byte* at, const void* data, std::size_t length, std::uint64_t key) noexcept {
  at = put(at, htobe32(static_cast<std::uint32_t>(length)));
  at = put(at, htobe32(static_cast<std::uint32_t>(key)));
  return put(at, htobe64(reinterpret_cast<std::uintptr_t>(data)));
}

inline std::byte* put_inline_length(std::byte* at, std::size_t length) noexcept {
  return put(at, htobe32(static_cast<std::uint32_t>(length) + MLX5_INLINE_SEG));
}

inline std::byte* put_header(std::byte* at, heddle_header header) noexcept {
  return put(put(at, header.first), header.second);
}

/// Copies inline data without a call, for which the caller would have to save its registers. Returns its end.
[[gnu::always_inline]] inline std::byte* put_data(std::byte* at, const void* data, std::size_t length) noexcept {
  const auto* from = static_cast<const std::byte*>(data);
  if (length <= longest_short_copy) {
    copy_short(at, from, length);
  } else if (length <= 128) {
    copy_both_ends<64>(at, from, length);
  } else {
    std::size_t done = 0;
    do {
      std::memcpy(at + done, from + done, 128);
      done += 128;
    } while (done + 128 < length);
    std::memcpy(at + length - 128, from + length - 128, 128);
  }
  return at + length;
}

}  // namespace heddle::verbs::mlx5
