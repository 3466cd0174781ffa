#pragma once

#include <cstddef>
#include <cstdint>

#include "base/clock.hpp"
#include "heddle/message.hpp"
#include "memory/record_heap.hpp"

namespace heddle::detail {

class Channel;
class Engine;

/// The memory of the messages that a worker keeps, each charged to its sender's budget or, once that connection has
/// stopped, to the worker's leftovers. `keep` and `tidy` may move any record that is not pinned.
class MessageStore final : RecordHeap::Mover {
 public:
  /// Whose record it is: the matcher's, or the handlers'.
  enum Type : std::uint8_t { tagged, active };

  explicit MessageStore(Engine& engine) noexcept : engine_(engine) {}

  /// Room for a record of `record_size` bytes, with a copy of `body` after it. Null if the connection has failed
  /// instead.
  void* keep(Channel& channel, Type type, std::size_t record_size, Bytes body) noexcept;
  /// For a record that the caller's code is about to see.
  static void pin(void* record) noexcept { RecordHeap::pin(record); }
  /// `channel` is null if it has stopped. `withheld` bytes of the credit are someone else's to return.
  void release(Channel* channel, void* record, std::size_t body_size, std::size_t withheld = 0) noexcept;
  /// `channel` has stopped.
  void inherit(Channel& channel) noexcept;

  /// Returns to the system the memory that has not been needed for a while.
  void tidy() noexcept;
  /// When a worker that is about to sleep must wake to `tidy`. It is disturbed if that changes.
  Clock::time_point next_tidy() noexcept;
  /// Returns all that it can now.
  void trim() noexcept { heap_.compact(); }

 private:
  void move(RecordHeap::Type type, void* from, void* to) noexcept override;
  [[gnu::cold, gnu::noinline]] void fail_for_memory(Channel& channel, std::size_t size) noexcept;
  [[gnu::noinline]] void deallocate(void* record) noexcept;

  RecordHeap heap_{*this};
  Engine& engine_;
  Clock::time_point next_trim_;
  bool may_oversleep_ = false;  ///< The worker was told that it need not wake.
};

}  // namespace heddle::detail
