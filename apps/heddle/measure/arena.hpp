#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "heddle/message.hpp"

namespace heddle::app {

/// All the buffers of one side: slots of the size under test, each on cache lines of its own.
class Arena {
 public:
  Arena() = default;
  /// Touches every page, so that no fault falls into a measurement.
  Arena(std::uint64_t slots, std::uint64_t largest_size);

  static constexpr std::uint64_t offset_of(std::uint64_t slot, std::uint64_t size) {
    constexpr std::uint64_t line = 128;
    return slot * ((size + line - 1) / line * line);
  }

  [[nodiscard]] MutableBytes slot(std::uint64_t index, std::uint64_t size) const {
    return {memory_.get() + offset_of(index, size), size};
  }
  [[nodiscard]] MutableBytes bytes() const { return {memory_.get(), memory_.get_deleter().length}; }

 private:
  struct Unmap {
    std::size_t length;
    void operator()(std::byte* memory) const noexcept;
  };
  std::unique_ptr<std::byte, Unmap> memory_{nullptr, Unmap{0}};
};

}  // namespace heddle::app
