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

inline constexpr std::uint64_t one_index = std::uint64_t{1} << 40;

/// The first half of a control segment, in the host's order. `queue_pair` is the number, shifted up by eight bits.
constexpr std::uint64_t control_word(std::uint8_t opcode, std::uint16_t index, std::uint32_t queue_pair,
                                     std::uint32_t units) noexcept {
  return index * one_index | std::uint64_t{opcode} << 32 | (queue_pair + units);
}

/// The second half.
inline std::byte* put_signalled(std::byte* wqe, bool signalled) noexcept {
  return put(wqe + 8, htobe64(signalled ? std::uint64_t{MLX5_WQE_CTRL_CQ_UPDATE} << 32 : 0));
}

inline std::byte* put_control(std::byte* wqe, std::uint64_t control, bool signalled) noexcept {
  put(wqe, htobe64(control));
  return put_signalled(wqe, signalled);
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

/// Copies from `Width` to twice as many bytes, in two moves that may overlap.
template <std::size_t Width>
void copy_ends(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  std::memcpy(to, from, Width);
  std::memcpy(to + length - Width, from + length - Width, Width);
}

/// Copies up to 32 bytes without a call, which would cost more than the copy.
[[gnu::always_inline]] inline void put_short(std::byte* at, const void* data, std::size_t length) noexcept {
  const auto* from = static_cast<const std::byte*>(data);
  if (length == 8) return void(std::memcpy(at, from, 8));
  if (length > 8 && length <= 16) [[likely]]
    return copy_ends<8>(at, from, length);
  if (length > 16) return copy_ends<16>(at, from, length);
  if (length >= 4) return copy_ends<4>(at, from, length);
  if (length >= 2) return copy_ends<2>(at, from, length);
  if (length == 1) *at = *from;
}

}  // namespace heddle::verbs::mlx5
