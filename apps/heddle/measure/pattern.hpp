#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "heddle/message.hpp"

namespace heddle::app {

struct Mismatch {
  std::size_t offset = 0;
  std::byte found{};
  std::byte expected{};
};

/// Writes bytes that depend on both `seed` and their offset, so that stale, shifted and swapped data all show.
void fill_pattern(MutableBytes buffer, std::uint64_t seed);

/// The first byte that `fill_pattern` would not have written.
std::optional<Mismatch> find_mismatch(Bytes buffer, std::uint64_t seed);

}  // namespace heddle::app
