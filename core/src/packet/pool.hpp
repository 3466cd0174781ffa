#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "heddle/c/packet_types.h"
#include "heddle/message.hpp"
#include "memory/mapping.hpp"

namespace heddle::detail {

/// A packet queue's buffers. Each is free, with the provider, or lent to the program. The pool lives until its queue
/// has gone and all that were lent are back. A buffer that is lent holds nothing of an earlier frame, however far the
/// program lengthens it.
class PacketPool {
 public:
  struct Abandon {
    void operator()(PacketPool* pool) const noexcept;
  };
  using Owner = std::unique_ptr<PacketPool, Abandon>;

  /// `limit_remedy` tells how to get longer buffers. Throws `Error`.
  PacketPool(std::size_t count, std::size_t max_frame, std::string limit_remedy);

  [[nodiscard]] MutableBytes bytes() const noexcept { return {pages_.get(), pages_.get_deleter().length}; }

  [[nodiscard]] bool has_free() const noexcept { return free_count_ != 0; }
  /// Up to `most` free buffers. The list is valid until the next `put`.
  std::span<void* const> take(std::size_t most) noexcept {
    const std::size_t count = std::min(most, free_count_);
    free_count_ -= count;
    return {free_.data() + free_count_, count};
  }
  void put(void* buffer) noexcept { free_[free_count_++] = buffer; }

  /// With the frame that has arrived in it.
  heddle_packet lend(void* buffer, std::size_t length) noexcept { return clear_and_lend(buffer, length, length); }
  /// As long as can be, and all zeros.
  heddle_packet lend_empty(void* buffer) noexcept { return clear_and_lend(buffer, 0, max_frame_); }
  /// The first `length` bytes may be other than zeros from now on.
  void note_used(const void* buffer, std::size_t length) noexcept {
    std::uint16_t& used = used_of(buffer);
    used = static_cast<std::uint16_t>(std::clamp<std::size_t>(length, used, max_frame_));
  }
  /// For a packet that goes to the provider.
  void take_back(heddle_packet& packet) noexcept {
    note_used(packet.data, packet.length);
    --users_;
    packet = {};
  }
  /// This may destroy the pool.
  static void release(heddle_packet& packet) noexcept;

  [[nodiscard]] bool fits(std::size_t length) const noexcept { return length >= header_size && length <= max_frame_; }
  [[nodiscard]] Status explain_misfit(std::size_t length) const noexcept;

 private:
  static constexpr std::size_t header_size = 14;

  std::uint16_t& used_of(const void* buffer) noexcept {
    return used_[static_cast<std::size_t>(static_cast<const std::byte*>(buffer) - pages_.get()) / stride_];
  }
  heddle_packet clear_and_lend(void* buffer, std::size_t kept, std::size_t length) noexcept {
    const std::size_t used = std::exchange(used_of(buffer), static_cast<std::uint16_t>(length));
    if (used > kept) std::memset(static_cast<std::byte*>(buffer) + kept, 0, used - kept);
    ++users_;
    return {buffer, length, this};
  }
  void drop_user() noexcept;

  std::size_t max_frame_;
  std::size_t stride_;
  std::string limit_remedy_;
  Mapping pages_;
  std::vector<std::uint16_t> used_;  ///< For each buffer, how much of it may be other than zeros.
  std::vector<void*> free_;          ///< A stack, so that the buffer which was used last is used next.
  std::size_t free_count_ = 0;
  std::size_t users_ = 1;  ///< The queue, and each packet that is lent.
};

}  // namespace heddle::detail
