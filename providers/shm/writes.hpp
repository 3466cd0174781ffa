#pragma once

#include <optional>

#include "ring_writer.hpp"
#include "windows.hpp"
#include "work.hpp"

namespace heddle::shm {

/// Our writes, and the flushes that wait for them. A write that does not fit the ring at once must hold up later
/// messages, writes and flushes, which keeps them in order with no queue.
class Writes {
 public:
  Writes(RingWriter& ring, Windows& windows, Completions& completions) noexcept
      : ring_(ring), windows_(windows), completions_(completions) {}

  // These three only while no write is under way. Those that return false have done nothing.

  [[nodiscard]] bool inject(Bytes data, std::uint64_t address, std::uint64_t key) noexcept;
  void start(const heddle_work& work) noexcept {
    const Bytes data(static_cast<const std::byte*>(work.data), work.length);
    const bool is_done = data.size() <= most_bytes_a_poll && windows_.write(data, work.remote_address, work.remote_key);
    is_done ? completions_.complete(work.context) : start_in_pieces(work);
  }
  [[nodiscard]] bool start_flush(void* context) noexcept;

  void advance() noexcept;
  [[nodiscard]] bool is_writing() const noexcept { return write_.has_value(); }
  [[nodiscard]] bool is_flushing() const noexcept { return flush_ != nullptr; }
  /// Gives up one piece of work, and returns its context. Null if there is none.
  [[nodiscard]] void* cancel_one() noexcept;

 private:
  void start_in_pieces(const heddle_work& work) noexcept;
  void advance_write() noexcept;

  RingWriter& ring_;
  Windows& windows_;
  Completions& completions_;
  std::optional<Transfer> write_;
  void* flush_ = nullptr;
  std::uint64_t flush_position_ = 0;  ///< In the ring, just after the last flush record.
};

}  // namespace heddle::shm
