// Stands in for the pinned slots, which need a device.
#pragma once

#include <cstddef>
#include <cstdint>

namespace heddle::verbs {

struct ReceiveBuffers {
  [[nodiscard]] std::byte* slot(std::uint32_t) const { return nullptr; }
  [[nodiscard]] std::uint32_t count() const { return 4; }
  [[nodiscard]] std::uint32_t slot_size() const { return 64; }
  [[nodiscard]] std::uint32_t key() const { return 1; }
};

}  // namespace heddle::verbs
