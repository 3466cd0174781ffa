#pragma once

#include <array>
#include <cstring>
#include <optional>
#include <span>

#include "list.hpp"
#include "wire.hpp"

namespace heddle::tcp {

/// What one system call takes, unless a longer frame is known to be coming.
inline constexpr std::size_t usual_read = std::size_t{64} << 10;

/// Only the pages that input has filled are resident.
struct Buffer {
  Hook hook;
  alignas(64) std::array<std::byte, sizeof(Header) + longest_message + 2 * usual_read> bytes;
};

/// A worker's receive buffers. A connection has one only while it has input that has not been handled.
class BufferPool {
 public:
  BufferPool() noexcept = default;
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  /// Null if there is no memory.
  Buffer* take() noexcept;
  /// One that events may point to is not used again before `recycle`.
  void give_back(Buffer& buffer, bool has_events) noexcept { (has_events ? lent_ : spares_).push_front(buffer); }
  void recycle() noexcept { spares_.splice(spares_.begin(), lent_); }
  /// Frees all but one.
  void trim() noexcept;
  [[nodiscard]] bool has_several() const noexcept { return count_ > 1; }

 private:
  List<Buffer, &Buffer::hook> spares_;
  List<Buffer, &Buffer::hook> lent_;
  std::size_t count_ = 0;
};

/// The bytes that have come from one socket, and have not been handled. Frames are parsed where they lie.
class Input {
 public:
  /// Reads once, and returns what the socket does, or -ENOMEM. Frames that were taken earlier may be overwritten.
  /// With `expects_reply` it reads little, since that would have to be copied.
  std::ptrdiff_t fill(heddle_socket& socket, BufferPool& pool, bool expects_reply) noexcept;
  /// Whether the last read may have left input behind.
  [[nodiscard]] bool was_filled() const noexcept { return was_filled_; }

  /// Of the next frame.
  [[nodiscard]] std::optional<Header> header() const noexcept {
    if (size() < sizeof(Header)) return std::nullopt;
    Header next;
    std::memcpy(&next, &buffer_->bytes[begin_], sizeof next);
    return next;
  }
  /// The next frame's body, if all of it is here.
  const std::byte* take_body(Header next) noexcept {
    if (size() < sizeof next + next.length()) return nullptr;
    begin_ += sizeof next + next.length();
    return buffer_->bytes.data() + begin_ - next.length();
  }
  /// Takes the next frame, whose body goes to `destination`: what has come at once, and the rest from the socket.
  void divert_body(std::span<std::byte> destination) noexcept;
  [[nodiscard]] bool is_diverting() const noexcept { return !diverted_.empty(); }

  /// Gives the buffer back, if nothing is left in it.
  void settle(BufferPool& pool) noexcept {
    if (!buffer_ || size() != 0) return;
    pool.give_back(*buffer_, begin_ != 0);
    buffer_ = nullptr;
    begin_ = end_ = 0;
  }
  void discard(BufferPool& pool) noexcept {
    begin_ = end_;
    diverted_ = {};
    settle(pool);
  }

 private:
  [[nodiscard]] std::size_t size() const noexcept { return end_ - begin_; }
  std::size_t make_room(bool expects_reply) noexcept;

  Buffer* buffer_ = nullptr;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::span<std::byte> diverted_;
  bool was_filled_ = false;
};

}  // namespace heddle::tcp
