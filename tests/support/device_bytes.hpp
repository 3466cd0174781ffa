// Lets one test run on host memory or on a GPU's.
#pragma once

#include <cstddef>
#include <vector>

#include "heddle/context.hpp"

namespace heddle::test {

/// While one lives, this process's new `Buffer`s and `Zeros` are device memory of the context, which must outlive it.
class OnDevice {
 public:
  explicit OnDevice(const Context& context);
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice();

  /// All zeros. Empty unless one lives.
  [[nodiscard]] static Memory allocate(std::size_t size);
};

// These take either kind. On the software GPU they act as a running kernel would, which waits for no copy or flush.

[[nodiscard]] bool is_on_device(Bytes bytes);
[[nodiscard]] std::vector<std::byte> contents(Bytes bytes);
void overwrite(MutableBytes to, Bytes from);
void wipe(MutableBytes bytes, std::byte value = {});
[[nodiscard]] bool are_equal(Bytes one, Bytes other);

/// Unlike those, this sees what a card has written and nobody has flushed.
[[nodiscard]] std::byte latest(const std::byte& byte);

}  // namespace heddle::test
