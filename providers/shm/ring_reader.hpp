#pragma once

#include <cstring>
#include <utility>

#include "layout.hpp"

namespace heddle::shm {

/// Reads exactly once, whatever the compiler would rather do.
template <class T>
T snapshot(const void* shared) noexcept {
  T value;
  std::memcpy(&value, shared, sizeof value);
  asm volatile("" : "+m"(value));
  return value;
}

using WideMessage = std::array<decltype(Slot::body), most_wide>;

/// The peer's direction of a connection.
class RingReader {
 public:
  RingReader() noexcept = default;
  explicit RingReader(const Half& writer) noexcept
      : next_(writer.slots), stop_(writer.slots + stretch), writer_(writer) {}

  /// The next slot's stamp, less the lap that it should have: so for a short message, only its length.
  [[nodiscard]] std::uint64_t peek() const noexcept { return next_->stamp.load(std::memory_order_acquire) - lap_; }
  static bool is_empty(std::uint64_t peeked) noexcept { return peeked >= -Slot::one_lap; }

  [[nodiscard]] bool is_last_of_stretch() const noexcept { return next_ + 1 == stop_; }
  /// Unless it is the last of its stretch.
  [[nodiscard]] bool is_followed() const noexcept {
    return !is_empty(next_[1].stamp.load(std::memory_order_relaxed) - lap_);
  }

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

  /// Joins the parts, and steps to the last. False if it cannot be a wide message.
  [[nodiscard]] bool take_wide(std::uint64_t length, WideMessage& to) noexcept {
    if (length - 1 >= sizeof to || std::cmp_greater(slots_for(length), stop_ - next_)) return false;
    width_ = slots_for(length);
    for (std::size_t index = 0; index < width_; ++index) to[index] = next_[index].body;
    after_wide_ = next_ + width_;
    next_ = after_wide_ - 1;
    return true;
  }
  /// For an empty poll. If the next message is as wide as the last, its lines then travel side by side.
  void fetch_ahead() const noexcept {
    for (std::size_t index = 1; next_ == after_wide_ && index < width_; ++index) {
      (void)next_[index].stamp.load(std::memory_order_relaxed);
    }
  }

  /// Null unless they lie within the ring.
  [[nodiscard]] const std::byte* take_bulk(std::uint64_t position, std::size_t length) noexcept {
    const std::size_t offset = position % writer_.ring_size;
    bytes_taken_ = in_whole_lines(position + length);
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
  const Slot* after_wide_ = nullptr;
  std::size_t width_ = 0;
  Half writer_;
  std::uint64_t earlier_laps_ = 0;
  std::uint64_t bytes_taken_ = 0;
};

}  // namespace heddle::shm
