#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "copier.hpp"
#include "doorbell.hpp"

namespace heddle::shm {

/// Reads exactly once, whatever the compiler would rather do.
template <class T>
T snapshot(const void* shared) noexcept {
  T value;
  std::memcpy(&value, shared, sizeof value);
  asm volatile("" : "+m"(value));
  return value;
}

/// The peer's direction of a connection. Whatever the writer stores there, this gives out only bytes within the ring.
///
/// It reads in windows, and frees each as it opens the next. That keeps freeing off the path of most messages, and
/// lets the writer fill the ring while the core empties it.
class RingReader {
 public:
  struct Record {
    Kind kind;
    heddle_header header;
    Bytes payload;
  };

  RingReader() noexcept = default;
  RingReader(std::span<std::byte> ring, ControlBlock& own, Doorbell doorbell, void* owner) noexcept
      : next_(ring.data()),
        window_end_(next_),
        owner_(owner),
        claimed_(next_),
        idle_at_(next_),
        ring_(ring),
        own_(&own),
        doorbell_(doorbell) {}

  /// 0 if the ring is empty.
  [[nodiscard]] std::uint64_t next_stamp() const noexcept { return stamp_at(next_); }

  /// Makes events of up to `most` messages that come next within the window, and returns how many. `stamp` is the
  /// first one's. They stay in the ring until `peek`, `free` or `prefetch_next`.
  [[gnu::always_inline]] std::size_t take_messages(std::uint64_t stamp, heddle_event* out, std::size_t most) noexcept {
    std::byte* next = next_;
    std::size_t count = 0;
    for (;; stamp = stamp_at(next), ++out) {
      // Of any stamp but a message's, this makes a payload that no window holds.
      const std::uint64_t payload = stamp - sizeof(heddle_header);
      // A branch, so that the processor can fetch the next record without waiting for this stamp.
      if (payload <= short_payload) [[likely]] {
        if (next == window_end_) break;
        out->data = next + sizeof(Stamp);
        next += cache_line;
      } else if (payload <= medium_payload) {
        if (!step_over(next, payload, *out)) break;
      } else if (payload > largest_ring || !step_over(next, payload, *out)) {
        break;
      }
      out->kind = HEDDLE_EVENT_MESSAGE;
      out->length = static_cast<std::uint32_t>(stamp);
      out->owner = owner_;
      if (++count == most) break;
    }
    next_ = next;
    records_taken_ += count;
    return count;
  }

  /// The next record, which must be there, or nothing if it cannot be right. It then lies within the window.
  [[nodiscard]] std::optional<Record> peek() noexcept {
    const std::uint64_t stamp = stamp_at(next_);
    if (stamp == stamp_of(Kind::wrap, 0)) return Record{Kind::wrap};
    const std::uint64_t payload = (stamp & UINT32_MAX) - sizeof(heddle_header);
    const std::size_t room = ring_.data() + ring_.size() - cache_line - next_;
    if (stamp >= stamp_of(Kind::wrap, 0) || payload > room || record_size(payload) > room) return std::nullopt;
    if (std::cmp_greater(record_size(payload), window_end_ - next_)) {
      free();
      const std::size_t usual = std::min<std::size_t>(ring_.size() / 16 & -cache_line, largest_window);
      window_end_ = next_ + std::min(std::max(usual, record_size(payload)), room);
      claimed_ = payload < least_bulk ? next_ : window_end_;
    }
    const std::byte* const header = next_ + header_offset(payload);
    return Record{static_cast<Kind>(stamp >> kind_shift), snapshot<heddle_header>(header),
                  Bytes(header + sizeof(heddle_header), payload)};
  }
  /// Steps over what `peek` returned.
  void skip(const Record& record) noexcept {
    ++records_taken_;
    if (record.kind != Kind::wrap) return void(next_ += record_size(record.payload.size()));
    claim_consumed();
    claimed_ = window_end_ = next_ = ring_.data();
    earlier_laps_ += ring_.size();
  }
  /// Lets the writer reuse all that has been stepped over.
  void free() noexcept {
    claim_consumed();
    own_->freed.store(earlier_laps_ + (next_ - ring_.data()), std::memory_order_release);
    doorbell_.ring(SleepState::wants_room_too);
  }

  /// For an empty poll, which has time to claim lines. If the next record is as long as the last, prefetching lets its
  /// lines travel side by side.
  void prefetch_next() noexcept {
    if (next_ != idle_at_) {
      const std::size_t last = next_ - std::exchange(idle_at_, next_);
      prefetch_size_ = last <= record_size(medium_payload) ? last : 0;
      claim_consumed();
    }
    for (std::size_t line = cache_line; line < prefetch_size_; line += cache_line) __builtin_prefetch(next_ + line);
  }

  [[nodiscard]] std::uint64_t records_taken() const noexcept { return records_taken_; }

 private:
  static constexpr std::size_t largest_window = 32 << 10;

  static std::uint64_t stamp_at(const std::byte* record) noexcept {
    return reinterpret_cast<const Stamp*>(record)->load(std::memory_order_acquire);
  }

  /// Over a message of several lines, unless it ends past the window.
  [[gnu::always_inline]] bool step_over(std::byte*& record, std::size_t payload, heddle_event& event) const noexcept {
    const std::size_t size = record_size(payload);
    if (reinterpret_cast<std::uintptr_t>(record) + size > reinterpret_cast<std::uintptr_t>(window_end_)) return false;
    event.data = record + header_offset(payload);
    record += size;
    __builtin_prefetch(record - cache_line);
    // Each stamp tells where the next is, so they would arrive one by one. This guesses that records are alike.
    __builtin_prefetch(record + 4 * size);
    return true;
  }

  /// Stores to each consumed line, which takes it out of the writer's cache. AMD's processors drop a prefetch for
  /// writing if they share the line, and the writer would then wait for each line in turn. Windows that start with
  /// a bulk payload are left alone, since those are not written with prefetches.
  void claim_consumed() noexcept {
    std::byte* line = claimed_;
#pragma GCC unroll 8
    for (const std::byte* const end = next_; line < end; line += cache_line) {
      *reinterpret_cast<volatile std::uint64_t*>(line) = 0;
    }
    claimed_ = line;
  }

  std::byte* next_ = nullptr;
  std::byte* window_end_ = nullptr;  ///< From `next_` to the start of the ring's last line.
  void* owner_ = nullptr;
  std::uint64_t records_taken_ = 0;
  std::byte* claimed_ = nullptr;  ///< Within the window.
  const std::byte* idle_at_ = nullptr;
  std::size_t prefetch_size_ = 0;
  std::span<std::byte> ring_;
  ControlBlock* own_ = nullptr;
  Doorbell doorbell_;
  std::uint64_t earlier_laps_ = 0;
};

}  // namespace heddle::shm
