#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "heddle/message.hpp"

namespace heddle::detail {

inline constexpr std::size_t cache_line = 64;

/// Whether `length` bytes at `offset` fit in `size`, even if their sum would overflow.
constexpr bool lies_within(std::uint64_t offset, std::uint64_t length, std::uint64_t size) noexcept {
  std::uint64_t end = 0;
  if (__builtin_add_overflow(offset, length, &end)) [[unlikely]]
    return false;
  return end <= size;
}

constexpr std::uintptr_t round_up(std::uintptr_t value, std::size_t unit) noexcept {
  return (value + unit - 1) / unit * unit;
}

inline std::size_t page_size() noexcept { return static_cast<std::size_t>(::getpagesize()); }

/// The addresses from `start` up to, but without, `end`.
struct Range {
  /// No process has memory this high. A longer span is cut here, so that rounding cannot overflow.
  static constexpr std::uintptr_t top = ~std::uintptr_t{0} << 30;

  std::uintptr_t start = 0;
  std::uintptr_t end = 0;

  static Range of(Bytes bytes) noexcept {
    const std::uintptr_t start = std::min(reinterpret_cast<std::uintptr_t>(bytes.data()), top - 1);
    return {start, start + std::min<std::uintptr_t>(bytes.size(), top - start)};
  }

  [[nodiscard]] std::size_t size() const noexcept { return end - start; }
  [[nodiscard]] MutableBytes bytes() const noexcept { return {reinterpret_cast<std::byte*>(start), size()}; }
  [[nodiscard]] bool contains(Range other) const noexcept { return start <= other.start && other.end <= end; }
  [[nodiscard]] bool overlaps(Range other) const noexcept { return start < other.end && other.start < end; }
  [[nodiscard]] Range joined_with(Range other) const noexcept {
    return {std::min(start, other.start), std::max(end, other.end)};
  }
  /// The whole pages that it touches.
  [[nodiscard]] Range pages() const noexcept { return {start - start % page_size(), round_up(end, page_size())}; }

  friend bool operator==(Range, Range) = default;
};

}  // namespace heddle::detail
