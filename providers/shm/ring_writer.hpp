#pragma once

#include <algorithm>
#include <utility>

#include "common/copy.hpp"
#include "copier.hpp"
#include "doorbell.hpp"

namespace heddle::shm {

/// Our direction of a connection. Whatever the reader claims to have freed, this writes only within the ring.
///
/// The rate of short messages is bound by the processor's store buffer, so `append` stores nothing but the record and
/// one pointer.
class RingWriter {
 public:
  RingWriter() noexcept = default;
  RingWriter(std::span<std::byte> ring, const ControlBlock& reader, Doorbell doorbell) noexcept
      : next_(ring.data()), doorbell_(doorbell), idle_at_(next_), ring_(ring), reader_(&reader) {}

  /// Whether a record with that payload is known to fit.
  [[nodiscard]] bool has_room(std::size_t payload) const noexcept {
    const std::uintptr_t end = reinterpret_cast<std::uintptr_t>(next_) + record_size(payload);
    return end <= (payload <= medium_payload ? limit_ : long_limit_);
  }
  /// Only if there is room. The payload is `first` and then `second`.
  [[gnu::always_inline]] void append(Kind kind, heddle_header header, Bytes first, Bytes second = {}) noexcept {
    const std::size_t length = first.size() + second.size();
    std::byte* const record = next_;
    std::byte* const payload = record + header_offset(length) + sizeof header;
    next_ = record + record_size(length);
    // The reader has mostly cleared it, and a store would have to wait for that line.
    if (stamp_at(next_).load(std::memory_order_relaxed) != 0) [[unlikely]]
      stamp_at(next_).store(0, std::memory_order_relaxed);
    // From back to front, since the reader keeps taking the first line back.
    if (length <= medium_payload) {
      copy_backwards(payload + first.size(), second);
      copy_backwards(payload, first);
      prefetch_for_write(record + prefetch_distance);
      if (length > short_payload) prefetch_for_write(record + prefetch_distance + cache_line);
    } else {
      if (!second.empty()) copier_.copy(payload + first.size(), second.data(), second.size());
      copier_.copy(payload, first.data(), first.size());
      prefetch_for_write(record + long_prefetch_distance);
    }
    if (length < least_bulk) prefetch_again(record, record_size(length));
    std::memcpy(payload - sizeof header, &header.first, sizeof header.first);
    std::memcpy(payload - sizeof header.second, &header.second, sizeof header.second);
    stamp_at(record).store(stamp_of(kind, length), std::memory_order_release);
    doorbell_.ring();
  }
  /// Appends, unless the reader has not freed enough.
  bool post(Kind kind, heddle_header header = {}, Bytes first = {}, Bytes second = {}) noexcept;
  /// Whether a post has failed since the last call.
  [[nodiscard]] bool take_refusal() noexcept { return std::exchange(was_refused_, false); }

  /// While paused, `has_room` is false, but `post` works.
  void set_paused(bool is_paused) noexcept {
    is_paused_ = is_paused;
    if (is_paused) limit_ = long_limit_ = 0;
  }
  [[nodiscard]] bool is_paused() const noexcept { return is_paused_; }

  /// For an empty poll. Soon after a post, the next is likely to follow what that poll waits for, and to be as long.
  /// The reader keeps taking the line back, so this goes on for a short while only. It would delay a longer record.
  void prefetch_next() noexcept {
    constexpr unsigned most_prefetches = 64;
    if (next_ != idle_at_) prefetches_left_ = next_ == idle_at_ + cache_line ? most_prefetches : 0;
    idle_at_ = next_;
    if (prefetches_left_ == 0) return;
    --prefetches_left_;
    prefetch_for_write(next_);
  }

  /// The reader can start on a piece of a transfer only once it is whole, and each has a fixed cost.
  [[nodiscard]] std::size_t piece_size(std::size_t transfer) const noexcept {
    const std::size_t largest = std::min<std::size_t>((ring_.size() - short_reserve) / 4, 64 << 10);
    return std::clamp<std::size_t>(in_whole_lines(transfer / 4), 8 << 10, largest);
  }

  // These count bytes, over all laps.
  [[nodiscard]] std::uint64_t written() const noexcept { return earlier_laps_ + (next_ - ring_.data()); }
  [[nodiscard]] std::uint64_t freed() const noexcept { return reader_->freed.load(std::memory_order_acquire); }
  [[nodiscard]] bool has_freed(std::uint64_t position) const noexcept {
    return written() - freed() <= written() - position;
  }
  [[nodiscard]] bool is_freed_plausible() const noexcept { return written() - freed() <= ring_.size(); }

 private:
  static constexpr std::size_t prefetch_distance = 32 * cache_line;

  static Stamp& stamp_at(std::byte* record) noexcept { return *reinterpret_cast<Stamp*>(record); }
  /// The record after the next, if they are alike. A reader that follows closely has taken its lines since their first
  /// prefetch, because its processor fetches ahead.
  [[gnu::always_inline]] static void prefetch_again(const std::byte* record, std::size_t size) noexcept {
    const std::byte* const start = record + 2 * size;
    prefetch_for_write(start);
    if (size > cache_line) prefetch_for_write(start + cache_line);
    if (size <= 2 * cache_line) return;
#pragma GCC unroll 4
    for (std::size_t line = 2; line < 6; ++line) prefetch_for_write(start + line * cache_line);
  }
  /// With no call, for which registers would have to be stored.
  [[gnu::always_inline]] static void copy_backwards(std::byte* to, Bytes from) noexcept {
    if (from.size() <= longest_short_copy) return copy_short(to, from.data(), from.size());
    for (auto at = std::ssize(from) - std::ptrdiff_t{cache_line}; at > 0; at -= cache_line) {
      std::memcpy(to + at, from.data() + at, cache_line);
      prefetch_for_write(to + at + prefetch_distance + cache_line);
    }
    std::memcpy(to, from.data(), cache_line);
  }
  [[nodiscard]] bool make_room(std::size_t payload) noexcept;

  std::byte* next_ = nullptr;
  std::uintptr_t limit_ = 0;       ///< A record may end here, with no look at the reader's count.
  std::uintptr_t long_limit_ = 0;  ///< Likewise, one with a long payload.
  Doorbell doorbell_;
  const std::byte* idle_at_ = nullptr;
  std::uint32_t prefetches_left_ = 0;
  CopierIntoRing copier_;
  bool is_paused_ = true;
  bool was_refused_ = false;
  std::span<std::byte> ring_;
  const ControlBlock* reader_ = nullptr;
  std::uint64_t earlier_laps_ = 0;
};

}  // namespace heddle::shm
