#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "copier.hpp"
#include "layout.hpp"

namespace heddle::shm {

/// Our direction of a connection: a ring of slots, and a ring of bulk bytes for what does not fit them. Whatever the
/// reader claims to have freed, this writes only within the two.
///
/// Each line was last in the reader's cache, and a store that must fetch it holds up all later ones. So lines are
/// claimed ahead.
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
    Slot* const slot = next_++;
    slot->stamp.store(lap_ + stamp_of(kind) + length, std::memory_order_release);
    claim(slot + slots_ahead);
  }

  /// Whether there are enough for a wide message.
  [[nodiscard]] bool find_slots(std::size_t length) noexcept {
    const std::size_t count = slots_for(length);
    return count <= most_wide && find_slot() && std::cmp_less_equal(count, limit_ - next_) &&
           written() % stretch + count <= stretch;
  }
  /// `fill_first` gets the first slot's body. That comes last, since the reader keeps taking its line back.
  template <class Fill>
  void publish_wide(Fill fill_first, std::span<const std::byte> rest) noexcept {
    const std::size_t length = sizeof(Slot::body) + rest.size();
    Slot* slot = next_ + 1;
    for (; !rest.empty(); ++slot) {
      const std::size_t part = std::min(rest.size(), sizeof(Slot::body));
      copy_short(slot->body.data(), rest.data(), part);
      slot->stamp.store(lap_, std::memory_order_relaxed);
      claim(slot + slots_ahead);
      rest = rest.subspan(part);
    }
    width_ = slot - next_;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    fill_first(body());
    publish(Kind::wide_message, length);
    after_wide_ = next_ = slot;
  }

  /// A slot and `length` bulk bytes in one piece, or null.
  [[nodiscard]] std::byte* find_bulk(std::size_t length) noexcept {
    const bool wraps = offset_ + length > own_.ring_size || may_start_over(length);
    const std::size_t skipped = wraps ? own_.ring_size - offset_ : 0;
    if (!is_free(skipped + length)) bytes_freed_ = reader_->bytes_freed.load(std::memory_order_acquire);
    if (!is_free(skipped + length) || !find_slot()) return nullptr;
    position_ += skipped;
    if (wraps) offset_ = 0;
    return own_.bulk + offset_;
  }
  /// Copies `data` to the end of those. The record is that and the `prefix` bytes before it.
  void publish(Kind kind, Extra extra, std::span<const std::byte> data, std::size_t prefix = 0) noexcept {
    const std::size_t lead = in_whole_lines(prefix) - prefix;
    const std::size_t length = prefix + data.size();
    if (!data.empty()) copier_.copy(own_.bulk + offset_ + lead + prefix, data.data(), data.size());
    extra.position = position_ + lead;
    std::memcpy(body(), &extra, sizeof extra);
    publish(kind, length);
    const std::size_t taken = in_whole_lines(lead + length);
    position_ += taken;
    offset_ += taken;
    if (!copier_.caches(data.size()) || offset_ + taken > own_.ring_size || !is_free(taken)) return;
    for (std::size_t line = 0; line < std::min(taken, bytes_ahead); line += cache_line)
      claim(own_.bulk + offset_ + line);
  }

  /// For an empty poll. Soon after a post, the next is likely to follow what that poll waits for. The reader keeps
  /// taking its slot back, so this goes on for a short while only.
  void claim_next_slot() noexcept {
    constexpr unsigned most_claims = 64;
    claims_ = std::exchange(claimed_, next_) == next_ ? claims_ + 1 : 0;
    if (claims_ >= most_claims) return;
    claim(next_);
    for (std::size_t index = 1; next_ == after_wide_ && index < width_; ++index) claim(next_ + index);
  }

  [[nodiscard]] bool can_believe_reader() const noexcept {
    return written() - reader_->slots_freed.load(std::memory_order_relaxed) <= slot_count &&
           position_ - reader_->bytes_freed.load(std::memory_order_relaxed) <= own_.ring_size;
  }
  [[nodiscard]] std::uint64_t written() const noexcept { return earlier_laps_ + (next_ - own_.slots); }

 private:
  static constexpr std::size_t slots_ahead = 16;
  static constexpr std::size_t bytes_ahead = 4096;

  static void claim(const void* line) noexcept {
#ifdef __x86_64__
    // Without a compiler flag, the builtin would fetch it for reading.
    asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(line)));
#else
    __builtin_prefetch(line, 1);
#endif
  }
  /// So that light traffic never makes the kernel find pages for the rest of the ring.
  [[nodiscard]] bool may_start_over(std::size_t length) const noexcept {
    return length <= 2 * bytes_ahead && offset_ / least_ring != (offset_ + length) / least_ring &&
           reader_->bytes_freed.load(std::memory_order_relaxed) == position_;
  }
  [[nodiscard]] bool is_free(std::size_t length) const noexcept {
    return position_ + length - bytes_freed_ <= own_.ring_size;
  }

  Slot* next_ = nullptr;
  Slot* limit_ = nullptr;
  std::uint64_t lap_ = Slot::one_lap;
  const Slot* claimed_ = nullptr;
  std::uint64_t claims_ = 0;
  const Slot* after_wide_ = nullptr;
  std::size_t width_ = 0;
  Half own_;
  const Board* reader_ = nullptr;
  std::uint64_t earlier_laps_ = 0;
  std::uint64_t position_ = 0;
  std::size_t offset_ = 0;
  std::uint64_t bytes_freed_ = 0;
  Copier copier_;
};

}  // namespace heddle::shm
