// Stands in for the pinned slots, which need a device.
#pragma once

#include <cstddef>
#include <cstdint>

namespace heddle::verbs {

struct ReceiveBuffers {
  [[nodiscard]] std::byte* slot(std::uint32_t index) const { return start + index; }
  [[nodiscard]] std::uint32_t count() const { return slots; }
  [[nodiscard]] std::uint32_t slot_size() const { return 64; }
  [[nodiscard]] std::uint32_t key(std::uint32_t) const { return 1; }

  std::byte* start = nullptr;
  std::uint32_t slots = 4;
};

}  // namespace heddle::verbs
