#include "copier.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "common/copy.hpp"
#include "layout.hpp"

namespace heddle::shm {
namespace {

enum class Store : std::uint8_t { plain, prefetching, non_temporal };

#ifdef __x86_64__
bool can_copy_lines() noexcept { return __builtin_cpu_supports("avx"); }

template <Store How>
[[gnu::target("avx"), gnu::always_inline]] inline void copy_line(std::byte* to, const std::byte* from) noexcept {
  if (How == Store::prefetching) prefetch_for_write(to + long_prefetch_distance);
  for (const std::size_t half : {std::size_t{0}, cache_line / 2}) {
    const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from + half));
    auto* const target = reinterpret_cast<__m256i*>(to + half);
    How == Store::non_temporal ? _mm256_stream_si256(target, bytes) : _mm256_storeu_si256(target, bytes);
  }
  asm volatile("" : : : "memory");  // or the compiler makes a memcpy of the loop
}

/// At least one line. Those at the ends may overlap their neighbours, so that the others are aligned. A processor
/// fetches ahead only within a page, so reading in several `Places` at once keeps more lines on their way.
template <Store How, std::size_t Places = 1>
[[gnu::target("avx")]] void copy_lines(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  constexpr Store at_ends = How == Store::non_temporal ? Store::plain : How;
  constexpr std::size_t step = 4 * cache_line / Places;
  std::byte* const end = to + length;
  if (const std::size_t head = -reinterpret_cast<std::uintptr_t>(to) % cache_line; head != 0) {
    copy_line<at_ends>(to, from);
    to += head;
    from += head;
  }
  const std::size_t part = static_cast<std::size_t>(end - to) / (Places * step) * step;
  for (const std::byte* const stop = to + part; to != stop; to += step, from += step) {
#pragma GCC unroll 4
    for (std::size_t line = 0; line < 4; ++line) {
      const std::size_t offset = line % Places * part + line / Places * cache_line;
      copy_line<How>(to + offset, from + offset);
    }
  }
  to += (Places - 1) * part;
  from += (Places - 1) * part;
  for (; to <= end - cache_line; to += cache_line, from += cache_line) copy_line<How>(to, from);
  if (to != end) copy_line<at_ends>(end - cache_line, from + (end - to) - cache_line);
  // Later stores could overtake these, unlike ordinary ones.
  if (How == Store::non_temporal) _mm_sfence();
}
#else
bool can_copy_lines() noexcept { return false; }
template <Store How, std::size_t Places = 1>
void copy_lines(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  std::memcpy(to, from, length);
}
#endif

/// Our own time is not all. The reader gains from the cache unless that is clearly slow, and slower than memory is.
bool is_cache_slow(const CopyTuner& tuner) noexcept {
  constexpr float handicap = 1.5F;
  constexpr float ten_gigabytes_a_second = 0.1F;
  return tuner.cost(false) > std::max(tuner.cost(true) * handicap, ten_gigabytes_a_second);
}

template <auto Second>
void memcpy_or(std::byte* to, const std::byte* from, std::size_t length, bool takes_second) noexcept {
  takes_second ? Second(to, from, length) : void(std::memcpy(to, from, length));
}

}  // namespace

void CopierIntoRing::copy(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  if (length <= longest_short_copy || !can_copy_lines()) return copy_bytes(to, from, length);
  if (length < least_bulk) return copy_lines<Store::prefetching>(to, from, length);
  tuner_.run<memcpy_or<copy_lines<Store::non_temporal>>, is_cache_slow>(to, from, length);
}

void CopierOutOfRing::copy(std::byte* to, Bytes from) noexcept {
  if (from.size() < least_bulk || !can_copy_lines()) return copy_bytes(to, from.data(), from.size());
  tuner_.run<memcpy_or<copy_lines<Store::plain, 2>>, &CopyTuner::is_second_quicker>(to, from.data(), from.size());
}

}  // namespace heddle::shm
