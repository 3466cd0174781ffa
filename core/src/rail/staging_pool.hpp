#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include "base/list.hpp"
#include "memory/mapping.hpp"
#include "memory/registration.hpp"
#include "request/request.hpp"

namespace heddle::detail {

class Rail;
class StagingPool;

/// One of Heddle's own registered buffers, through which a message or a piece of a transfer is copied. While the
/// provider has it, it is in the list of the lane that posted it.
struct Staged : Work, Hook<Staged> {
  StagingPool* pool = nullptr;
  Staged* next_free = nullptr;
  std::byte* data = nullptr;
  const heddle_registration* registration = nullptr;
  MutableBytes destination;       ///< Where a read's bytes go once they are here.
  std::uint32_t tail_length = 0;  ///< How much more of the message is in its request's buffer.
};

/// A rail's staging buffers. It grows on demand, and does not shrink. Past memory.staging_budget it grows only for a
/// lane that has none, since stuck peers may hold all the others for ever.
class StagingPool {
 public:
  /// Throws `Error` if even the first few buffers cannot be had.
  StagingPool(Rail& rail, std::size_t capacity, std::size_t budget);

  /// For a lane that already holds `held`. Null unless more than that many are free, so that a stuck peer always
  /// leaves some for the others, however small the pool.
  Staged* take(unsigned held) noexcept {
    if (free_count_ <= held && !make_room(held)) [[unlikely]]
      return nullptr;
    --free_count_;
    Staged* buffer = std::exchange(free_, free_->next_free);
    buffer->destination = {};
    buffer->tail_length = 0;
    return buffer;
  }

  void give_back(Staged& buffer) noexcept {
    buffer.next_free = std::exchange(free_, &buffer);
    ++free_count_;
  }

  /// For a rail that is about to close. The memory stays, since the provider may still be using it.
  void deregister() noexcept { registrations_.clear(); }

 private:
  bool make_room(unsigned held) noexcept;
  void try_to_grow() noexcept;
  void grow();

  Rail& rail_;
  std::size_t stride_;
  std::size_t budget_;
  std::ptrdiff_t free_count_ = 0;  ///< Less those that are past the budget.
  unsigned attempts_to_skip_ = 0;
  std::vector<Mapping> chunks_;
  std::vector<Registration> registrations_;
  std::deque<Staged> buffers_;
  Staged* free_ = nullptr;
};

}  // namespace heddle::detail
