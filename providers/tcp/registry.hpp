#pragma once

#include <cstddef>
#include <deque>
#include <span>

#include "common/random_words.hpp"
#include "wire.hpp"

namespace heddle::tcp {

class Transport;

/// The buffer of a long send, which its receiver reads.
struct Registration : heddle_registration {
  Transport* transport = nullptr;
  std::span<const std::byte> readable;
  unsigned replies = 0;  ///< Those from it that have yet to be written.
  Registration* next_free = nullptr;
};

/// A key is a place in the table, and an address has 63 random bits. A wrong guess ends its connection.
class Registry {
 public:
  /// Throws `std::bad_alloc` or `std::system_error`.
  Registration& add(std::span<const std::byte> readable);
  void remove(Registration& registration) noexcept;
  /// Null unless the read is of at least a byte, and lies within a registration.
  Registration* find(const Read& read) noexcept;

 private:
  std::deque<Registration> table_;
  Registration* free_ = nullptr;
  RandomWords random_;
};

}  // namespace heddle::tcp
