// What writes and reads have in common.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "fixed_queue.hpp"
#include "heddle/provider.h"

namespace heddle::shm {

/// What one poll copies for one connection, so that others get their turn.
inline constexpr std::size_t most_bytes_a_poll = std::size_t{1} << 20;

/// What is left of a write or a read.
struct Transfer {
  static Transfer of(const heddle_work& work) noexcept {
    const std::span bytes(static_cast<std::byte*>(work.data), work.length);
    return {bytes, work.remote_address, work.remote_key, work.context, work.length};
  }
  void skip(std::size_t length) noexcept {
    bytes = bytes.subspan(length);
    address += length;
  }
  [[nodiscard]] std::span<std::byte> next(std::size_t most) const noexcept {
    return bytes.first(std::min(most, bytes.size()));
  }

  std::span<std::byte> bytes;
  std::uint64_t address;
  std::uint64_t key;
  void* context;
  std::size_t whole_length;
};

/// The work of one connection, from when it is accepted until a poll reports it.
class Completions {
 public:
  [[nodiscard]] bool is_full() const noexcept { return accepted_ == capacity; }
  void accept() noexcept { ++accepted_; }
  void complete(void* context) noexcept { done_.push(context); }
  /// Bytes have moved, so the worker should not sleep yet.
  void note_progress() noexcept { has_progress_ = true; }

  [[nodiscard]] bool empty() const noexcept { return done_.empty(); }
  [[nodiscard]] bool has_events() const noexcept { return has_progress_ || !empty(); }
  heddle_event* report(void* owner, heddle_event* out, const heddle_event* end) noexcept {
    if (std::exchange(has_progress_, false) && empty() && out != end) *out++ = {HEDDLE_EVENT_MOVED, 0, owner, nullptr};
    for (; out != end && !empty(); --accepted_) *out++ = {HEDDLE_EVENT_COMPLETED, 0, owner, done_.pop()};
    return out;
  }

 private:
  static constexpr std::size_t capacity = 64;

  std::size_t accepted_ = 0;
  bool has_progress_ = false;
  FixedQueue<void*, capacity> done_;
};

}  // namespace heddle::shm
