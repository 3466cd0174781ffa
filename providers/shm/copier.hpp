// Copies of long payloads into and out of the rings.
#pragma once

#include <cstddef>
#include <span>

#include "copy_tuner.hpp"

namespace heddle::shm {

using Bytes = std::span<const std::byte>;

/// Shorter payloads are written with prefetches. For longer ones, no one method is best.
inline constexpr std::size_t least_bulk = 4096;
inline constexpr std::size_t long_prefetch_distance = 4096;

/// Takes a line out of the peer's cache before it is written. A store that must wait for that holds up all later ones.
/// The address need not be mapped.
[[gnu::always_inline]] inline void prefetch_for_write(const std::byte* line) noexcept {
#ifdef __x86_64__
  // Without a compiler flag, the builtin would fetch it for reading.
  asm volatile("prefetchw %0" : : "m"(*reinterpret_cast<const char*>(line)));
#else
  __builtin_prefetch(line, 1);
#endif
}

/// Between processors that share no cache, taking a line from the reader's can be slower than non-temporal stores,
/// after which the reader finds it sooner too.
class CopierIntoRing {
 public:
  /// A store with release order then publishes the bytes.
  void copy(std::byte* to, const std::byte* from, std::size_t length) noexcept;

 private:
  CopyTuner tuner_;
};

/// Chooses between memcpy and reading in two places at once.
class CopierOutOfRing {
 public:
  void copy(std::byte* to, Bytes from) noexcept;

 private:
  CopyTuner tuner_;
};

}  // namespace heddle::shm
