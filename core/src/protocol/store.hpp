#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>

#include "heddle/message.hpp"
#include "worker/meter.hpp"

namespace heddle::detail {

class Channel;

/// The memory of the messages that a worker keeps, each charged to its sender's budget or, once that connection has
/// stopped, to the worker's leftovers.
class MessageStore {
 public:
  explicit MessageStore(Count& leftovers);

  /// Room for a record of `record_size` bytes, with a copy of `body` after it. Null if the connection has failed
  /// instead.
  void* keep(Channel& channel, std::size_t record_size, Bytes body) noexcept;
  /// `channel` is null if it has stopped. `withheld` bytes of the credit are someone else's to return.
  void release(Channel* channel, void* record, std::size_t record_size, std::size_t body_size,
               std::size_t withheld = 0) noexcept;
  /// `channel` has stopped.
  void inherit(Channel& channel) noexcept;

  /// Returns the memory to the heap if no message is left.
  void trim() noexcept;

 private:
  struct Spare {
    Spare* next;
  };
  static constexpr std::size_t grain = 64;

  /// Null if memory has run out.
  void* allocate(std::size_t size) noexcept;
  [[gnu::noinline]] void* take_from_pool(std::size_t size) noexcept;
  void deallocate(void* record, std::size_t size) noexcept;

  Count& leftovers_;
  std::size_t count_ = 0;
  std::array<Spare*, 8> spares_{};  ///< Of each number of grains. The pool takes several times as long.
  std::pmr::unsynchronized_pool_resource pool_;
};

}  // namespace heddle::detail
