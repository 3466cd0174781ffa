#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace heddle {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;
using Tag = std::uint64_t;

template <class T>
concept PlainValue = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> &&
                     !std::ranges::enable_borrowed_range<std::remove_cv_t<T>>;

/// The bytes of a plain value, such as a header, or of an array of them. Not for a pointer or a view, whose own bytes
/// mean nothing to a peer: for what it refers to, use `std::as_bytes`.
template <PlainValue T>
Bytes bytes_of(const T& value) noexcept {
  return std::as_bytes(std::span(&value, 1));
}
template <PlainValue T>
MutableBytes bytes_of(T& value) noexcept
  requires(!std::is_const_v<T>)
{
  return std::as_writable_bytes(std::span(&value, 1));
}

/// Chooses the handler of an active message.
using HandlerId = std::uint16_t;
/// The most bytes in the header of an active message.
inline constexpr std::size_t max_header = 192;

/// The most pieces in a list or batch.
inline constexpr std::size_t max_pieces = 1 << 20;

/// Buffers that stand for their concatenation. Any may be empty. The list itself is copied by the call that takes it.
struct Gather {
  explicit Gather(std::span<const Bytes> list) noexcept : pieces(list) {}
  std::span<const Bytes> pieces;
};
struct Scatter {
  explicit Scatter(std::span<const MutableBytes> list) noexcept : pieces(list) {}
  std::span<const MutableBytes> pieces;
};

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

/// What a receive or a probe yields.
struct Received {
  Tag tag = 0;
  std::size_t length = 0;  ///< As sent. With `Code::truncated` it exceeds the buffer, which holds the first bytes.
  EndpointId sender = 0;
  std::uint32_t immediate = 0;  ///< See `SendOptions`.
};

}  // namespace heddle
