#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace heddle::detail {

/// Tells a buffer that is used again and again from one that is used once. It forgets one when another takes its place.
class RecentBuffers {
 public:
  /// Whether it has seen this address lately.
  bool note(std::uintptr_t start) noexcept {
    constexpr std::uint64_t golden_ratio = 0x9e37'79b9'7f4a'7c15;
    return std::exchange(starts_[(start * golden_ratio) >> (64 - bits)], start) == start;
  }

 private:
  static constexpr unsigned bits = 10;

  std::array<std::uintptr_t, std::size_t{1} << bits> starts_{};
};

}  // namespace heddle::detail
