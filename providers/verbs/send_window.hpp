// How much a connection may post, and which of its WQEs are signalled.
//
// Every WQE may complete, since unsignalled ones do when they are flushed. So a connection posts only within a window
// of completion slots that it holds: one of its own, and more on loan from a pool. Lengths count ring blocks, of which
// a WQE has at least one.
//
// The WQE that fills the window is always signalled. Hence a full window will open again, and behind an unsignalled
// tail there is always room for one more WQE.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace heddle::verbs {

/// The completion slots that a transport's connections borrow. None may hold more than it leaves, so the more are
/// stuck, the less each can take.
struct SlotPool {
  std::uint32_t free = 0;
  bool is_short = false;  ///< A loan was cut short, so idle connections should give theirs back.
};

class SendWindow {
 public:
  /// Congruent with the device's 16-bit index, which starts at 0. Every busy connection soon crosses 2^32 too.
  static constexpr std::uint32_t first_index = 0xffff'0000;

  /// A signalled WQE.
  struct Signal {
    void* context;  ///< Null if nobody waits for it.
    std::uint32_t start;
    std::uint32_t end;
  };

  /// A WQE may start within `max_size` and end beyond it, so the ring must be larger by all but one of its blocks.
  SendWindow(SlotPool& pool, std::uint32_t max_size);
  SendWindow(const SendWindow&) = delete;
  SendWindow& operator=(const SendWindow&) = delete;
  ~SendWindow() { pool_.free += size_ - 1; }

  /// The index of the next WQE.
  [[nodiscard]] std::uint32_t head() const noexcept { return head_; }

  /// How many blocks may go before a WQE must be signalled.
  [[nodiscard]] std::uint32_t unsignalled_room() const noexcept {
    // Signalling each quarter of the window lets it reopen before it is full.
    const std::uint32_t stride = closed_ ? 0 : std::min(size_ / 4, max_stride);
    const std::uint32_t allowed = std::min(size_ - 1, signalled_end() - tail_ + stride);
    return allowed > used() ? allowed - used() : 0;
  }
  void push_unsignalled(std::uint32_t blocks) noexcept { head_ += blocks; }

  /// Sets aside the unsignalled room, up to `most` blocks, so that a post needs only one comparison. Call it again
  /// after any push beyond that.
  void reserve(std::uint32_t most) noexcept { reserved_end_ = head_ + std::min(unsignalled_room(), most); }
  /// How many blocks may go with no other check, signalled or not.
  [[nodiscard]] std::uint32_t reserved() const noexcept { return reserved_end_ - head_; }

  /// Whether a signalled WQE may go. Borrows slots if it can.
  [[nodiscard]] bool make_room() noexcept {
    if (size_ < max_size_) [[unlikely]]
      grow();
    return used() < size_;
  }
  /// After `make_room`: how many WQEs of one block may go, if the last is signalled.
  [[nodiscard]] std::uint32_t room() const noexcept { return size_ - used(); }
  void push_signalled(std::uint32_t blocks, void* context) noexcept {
    const std::uint32_t start = head_;
    const std::uint32_t end = head_ = start + blocks;
    signals_[pushed_++ & signal_mask_] = {context, start, end};
  }

  /// The oldest signalled WQE that has not completed, or null.
  [[nodiscard]] const Signal* oldest() const noexcept {
    return pushed_ == popped_ ? nullptr : &signals_[popped_ & signal_mask_];
  }
  /// Whether there is one, and the device calls it `index`.
  [[nodiscard]] bool is_oldest(std::uint16_t index) const noexcept {
    return pushed_ != popped_ && static_cast<std::uint16_t>(signals_[popped_ & signal_mask_].start) == index;
  }
  /// Frees `oldest` and all before it, and returns its context.
  void* pop() noexcept {
    const Signal signal = signals_[popped_++ & signal_mask_];
    tail_ = signal.end;
    if (size_ - 1 > pool_.free) [[unlikely]]
      shrink((size_ + pool_.free + 1) / 2);
    return signal.context;
  }

  [[nodiscard]] bool empty() const noexcept { return head_ == tail_; }
  [[nodiscard]] bool has_unsignalled_tail() const noexcept { return head_ != signalled_end(); }

  /// Whether nothing was posted since the last call.
  bool was_idle() noexcept;
  /// Gives back the slots beyond `size`, as far as they are unused.
  [[gnu::cold]] void shrink(std::uint32_t size) noexcept;
  /// From now on nothing is reserved, and nothing may go unsignalled.
  void close() noexcept;

 private:
  [[nodiscard]] std::uint32_t used() const noexcept { return head_ - tail_; }
  [[nodiscard]] std::uint32_t signalled_end() const noexcept { return signals_[(pushed_ - 1) & signal_mask_].end; }
  void grow() noexcept;

  static constexpr std::uint32_t max_stride = 64;

  std::uint32_t head_ = first_index;
  std::uint32_t reserved_end_ = first_index;
  std::uint32_t tail_ = first_index;
  std::uint32_t last_seen_head_ = first_index;
  std::uint32_t size_ = 1;
  std::uint32_t max_size_;
  bool closed_ = false;
  SlotPool& pool_;

  std::vector<Signal> signals_;
  std::uint32_t signal_mask_;
  std::uint32_t pushed_ = first_index;
  std::uint32_t popped_ = first_index;
};

}  // namespace heddle::verbs
