#include "copier.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "layout.hpp"

namespace heddle::shm {
namespace {

// Under this, nothing beats memcpy.
constexpr std::size_t least_by_lines = 512;
constexpr std::size_t least_streamed = 4096;

#ifdef __x86_64__
bool can_move_lines() noexcept { return __builtin_cpu_supports("avx"); }

template <bool Streams>
[[gnu::target("avx")]] void move_line(std::byte* to, const std::byte* from) noexcept {
  for (const std::size_t half : {std::size_t{0}, cache_line / 2}) {
    const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from + half));
    auto* const target = reinterpret_cast<__m256i*>(to + half);
    Streams ? _mm256_stream_si256(target, bytes) : _mm256_store_si256(target, bytes);
  }
}

/// A processor fetches ahead only within a page, so reading in two places at once keeps more lines on their way.
template <bool Streams, std::size_t Places>
[[gnu::target("avx")]] void move_lines(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(to) % cache_line;
  const std::size_t part = (length - head) / (Places * cache_line) * cache_line;
  const std::size_t end = head + Places * part;
  if (head != 0) copy_short(to, from, head);
  for (std::size_t done = head; done < head + part; done += cache_line) {
    for (std::size_t place = 0; place < Places; ++place) {
      move_line<Streams>(to + done + place * part, from + done + place * part);
    }
    asm volatile("" : : : "memory");  // or the compiler makes a memcpy of it
  }
  if (end != length) std::memcpy(to + end, from + end, length - end);
  // Later stores could overtake these, unlike ordinary ones.
  if (Streams) _mm_sfence();
}
#else
bool can_move_lines() noexcept { return false; }
template <bool Streams, std::size_t Places>
void move_lines(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  std::memcpy(to, from, length);
}
#endif

}  // namespace

void copy_out_of_ring(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  const bool by_lines = length >= 2 * least_streamed && can_move_lines();
  by_lines ? move_lines<false, 2>(to, from, length) : void(std::memcpy(to, from, length));
}

/// Our own time is not all. The reader gains from the cache unless that is clearly slow, and slower than memory can be.
bool Copier::caches(std::size_t length) const noexcept {
  constexpr float handicap = 1.5F;
  constexpr float ten_gigabytes_a_second = 0.1F;
  return length < least_streamed ||
         rivals_.cost(false) <= std::max(rivals_.cost(true) * handicap, ten_gigabytes_a_second);
}

void Copier::copy(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  if (length < least_by_lines || !can_move_lines()) return void(std::memcpy(to, from, length));
  if (length < least_streamed) return move_lines<false, 1>(to, from, length);

  const bool is_trial = rivals_.next_is_trial();
  const bool streams = caches(length) == is_trial;
  const bool is_timed = is_trial || length >= 8 * least_streamed || rivals_.copies() % 8 == 1;
  const auto start = is_timed ? std::chrono::steady_clock::now() : std::chrono::steady_clock::time_point();
  streams ? move_lines<true, 1>(to, from, length) : move_lines<false, 1>(to, from, length);
  if (is_timed) rivals_.note(streams, length, std::chrono::steady_clock::now() - start);
}

}  // namespace heddle::shm
