#pragma once

#include <cstdint>

namespace heddle::detail {

/// Whether `length` bytes at `offset` fit in `size`, even if their sum would overflow.
constexpr bool lies_within(std::uint64_t offset, std::uint64_t length, std::uint64_t size) noexcept {
  return offset <= size && length <= size - offset;
}

}  // namespace heddle::detail
