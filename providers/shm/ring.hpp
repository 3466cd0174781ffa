// One direction of a connection: a ring of slots, and a ring of bulk bytes for what does not fit a slot.
#pragma once

#include <algorithm>
#include <cstring>

#include "layout.hpp"

namespace heddle::shm {

constexpr std::size_t in_whole_lines(std::size_t length) noexcept {
  return (length + cache_line - 1) & ~(cache_line - 1);
}

/// Reads exactly once, whatever the compiler would rather do.
template <class T>
T snapshot(const void* shared) noexcept {
  T value;
  std::memcpy(&value, shared, sizeof value);
  asm volatile("" : "+m"(value));
  return value;
}

/// For what fits a slot, where a call of memcpy would cost more than the rest of the post.
inline void copy_short(std::byte* to, const std::byte* from, std::size_t length) noexcept {
  const auto both_ends = [&]<std::size_t Size>() {
    std::memcpy(to, from, Size);
    std::memcpy(to + length - Size, from + length - Size, Size);
  };
  if (length - 8 <= 8) return both_ends.operator()<8>();
  if (length > 32) std::memcpy(to + 16, from + 16, 16);
  if (length > 16) return both_ends.operator()<16>();
  if (length >= 4) return both_ends.operator()<4>();
  if (length == 0) return;
  to[length / 2] = from[length / 2];
  both_ends.operator()<1>();
}

/// Whatever the reader claims to have freed, this writes only within its rings.
class RingWriter {
 public:
  RingWriter() noexcept = default;
  RingWriter(const Half& own, const Board& reader) noexcept
      : next_(own.slots), limit_(own.slots), own_(own), reader_(&reader) {}

  /// Whether a slot is known to be free.
  [[nodiscard]] bool has_slot() const noexcept { return next_ != limit_; }
  /// Likewise, but looks at the reader's count if none is.
  [[nodiscard]] bool find_slot() noexcept {
    if (has_slot()) return true;
    if (next_ == own_.slots + slot_count) {
      next_ = own_.slots;
      lap_ += Slot::one_lap;
      earlier_laps_ += slot_count;
    }
    const std::uint64_t used = written() - reader_->slots_freed.load(std::memory_order_acquire);
    limit_ = next_ + std::min<std::size_t>(slot_count - std::min(used, slot_count), own_.slots + slot_count - next_);
    return has_slot();
  }

  [[nodiscard]] std::byte* body() const noexcept { return next_->body.data(); }
  void publish(Kind kind, std::size_t length) noexcept {
    next_++->stamp.store(lap_ + (std::uint64_t{static_cast<std::uint8_t>(kind)} << Slot::kind_shift) + length,
                         std::memory_order_release);
  }

  /// A slot and `length` bulk bytes in one piece, or null.
  [[nodiscard]] std::byte* find_bulk(std::size_t length) noexcept {
    const std::size_t skipped = offset_ + length > own_.ring_size ? own_.ring_size - offset_ : 0;
    const auto fits = [&] { return position_ + skipped + length - bytes_freed_ <= own_.ring_size; };
    if (!fits()) bytes_freed_ = reader_->bytes_freed.load(std::memory_order_acquire);
    if (!fits() || !find_slot()) return nullptr;
    if (offset_ + length > own_.ring_size) {
      position_ += skipped;
      offset_ = 0;
    }
    return own_.bulk + offset_;
  }
  void publish(Kind kind, std::size_t length, Extra extra) noexcept {
    extra.position = position_;
    std::memcpy(body(), &extra, sizeof extra);
    publish(kind, length);
    position_ += in_whole_lines(length);
    offset_ += in_whole_lines(length);
  }

  [[nodiscard]] std::uint64_t written() const noexcept { return earlier_laps_ + (next_ - own_.slots); }

 private:
  Slot* next_ = nullptr;
  Slot* limit_ = nullptr;
  std::uint64_t lap_ = Slot::one_lap;
  Half own_;
  const Board* reader_ = nullptr;
  std::uint64_t earlier_laps_ = 0;
  std::uint64_t position_ = 0;
  std::size_t offset_ = 0;
  std::uint64_t bytes_freed_ = 0;
};

/// Slots are freed a quarter of the ring at a time, which keeps the count off the path of most messages.
class RingReader {
 public:
  static constexpr std::size_t stretch = slot_count / 4;

  RingReader() noexcept = default;
  explicit RingReader(const Half& writer) noexcept
      : next_(writer.slots), stop_(writer.slots + stretch), writer_(writer) {}

  /// The next slot's stamp, less the lap that it should have: so for a short message, only its length.
  [[nodiscard]] std::uint64_t peek() const noexcept { return next_->stamp.load(std::memory_order_acquire) - lap_; }
  static bool is_empty(std::uint64_t peeked) noexcept { return peeked >= -Slot::one_lap; }

  [[nodiscard]] const std::byte* body() const noexcept { return next_->body.data(); }
  /// False at the end of a stretch, where `begin_stretch` must follow.
  [[nodiscard]] bool step() noexcept { return ++next_ != stop_; }
  void begin_stretch() noexcept {
    if (next_ == writer_.slots + slot_count) {
      next_ = writer_.slots;
      lap_ += Slot::one_lap;
      earlier_laps_ += slot_count;
    }
    stop_ = next_ + stretch;
  }

  /// Null unless they lie within the ring.
  [[nodiscard]] const std::byte* take_bulk(std::uint64_t position, std::size_t length) noexcept {
    const std::size_t offset = position % writer_.ring_size;
    bytes_taken_ = position + in_whole_lines(length);
    return length <= writer_.ring_size - offset ? writer_.bulk + offset : nullptr;
  }

  /// Lets the writer reuse all that has been stepped over.
  void free(Board& own) const noexcept {
    own.bytes_freed.store(bytes_taken_, std::memory_order_release);
    own.slots_freed.store(taken(), std::memory_order_release);
  }

  [[nodiscard]] std::uint64_t taken() const noexcept { return earlier_laps_ + (next_ - writer_.slots); }

 private:
  const Slot* next_ = nullptr;
  const Slot* stop_ = nullptr;
  std::uint64_t lap_ = Slot::one_lap;
  Half writer_;
  std::uint64_t earlier_laps_ = 0;
  std::uint64_t bytes_taken_ = 0;
};

}  // namespace heddle::shm
