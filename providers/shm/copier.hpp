// Copies into and out of the rings.
#pragma once

#include <cstddef>
#include <cstring>

#include "rivals.hpp"

namespace heddle::shm {

/// Up to 64 bytes, for which a call of memcpy would cost more than the rest of the post.
[[gnu::always_inline]] inline void copy_short(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  const auto both_ends = [&]<std::size_t Size>() {
    std::memcpy(to, from, Size);
    std::memcpy(to + length - Size, from + length - Size, Size);
  };
  if (length - 8 <= 8) return both_ends.operator()<8>();
  if (length > 32) return both_ends.operator()<32>();
  if (length > 16) return both_ends.operator()<16>();
  if (length >= 4) return both_ends.operator()<4>();
  if (length == 0) return;
  to[length / 2] = from[length / 2];
  both_ends.operator()<1>();
}

void copy_out_of_ring(std::byte* to, const std::byte* from, std::size_t length) noexcept;

/// Fills the bulk ring. Between processors that share no cache, taking a line from the reader's can be slower than
/// writing it straight to memory, where the reader then finds it sooner too. Processes move, so it keeps timing both.
class Copier {
 public:
  /// A store with release order then publishes the bytes.
  void copy(std::byte* to, const std::byte* from, std::size_t length) noexcept;
  /// Whether a copy of that length is likely to go through the cache.
  [[nodiscard]] bool caches(std::size_t length) const noexcept;

 private:
  Rivals rivals_;
};

}  // namespace heddle::shm
