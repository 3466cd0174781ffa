// Copies that are often too short to be worth a call of memcpy.
#pragma once

#include <cstddef>
#include <cstring>

namespace heddle {

inline constexpr std::size_t longest_short_copy = 64;

/// The first and the last `Size` bytes, which may overlap.
template <std::size_t Size>
[[gnu::always_inline]] inline void copy_both_ends(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  std::memcpy(to, from, Size);
  std::memcpy(to + length - Size, from + length - Size, Size);
}

/// Up to `longest_short_copy` bytes. With none, the pointers may be null.
[[gnu::always_inline]] inline void copy_short(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  if (length > 16) return length > 32 ? copy_both_ends<32>(to, from, length) : copy_both_ends<16>(to, from, length);
  if (length >= 8) return copy_both_ends<8>(to, from, length);
  if (length >= 4) return copy_both_ends<4>(to, from, length);
  if (length == 0) return;
  to[length / 2] = from[length / 2];
  copy_both_ends<1>(to, from, length);
}

/// Likewise, for any length.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  if (length <= longest_short_copy) return copy_short(to, from, length);
  std::memcpy(to, from, length);
}

}  // namespace heddle
