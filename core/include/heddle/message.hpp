#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace heddle {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;
using Tag = std::uint64_t;

/// Names an endpoint. Never 0, and never reused within a process.
using EndpointId = std::uint64_t;

/// Selects the messages whose tag equals `tag` in the bits that are set in `mask`.
struct Match {
  /// A tag converts to the match for exactly that tag.
  constexpr Match(Tag wanted, Tag bits = ~Tag{0}) noexcept : tag(wanted), mask(bits) {}

  Tag tag;
  Tag mask;
};

inline constexpr Match any_tag{0, 0};

/// What a receive yields.
struct Received {
  Tag tag = 0;
  std::size_t length = 0;  ///< As sent. With `Code::truncated` it exceeds the buffer, which holds the first bytes.
  EndpointId sender = 0;
};

}  // namespace heddle
