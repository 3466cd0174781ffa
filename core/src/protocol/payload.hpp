// A caller's bytes, whether they are one buffer or a list.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "heddle/message.hpp"
#include "protocol/wire.hpp"

namespace heddle::detail {

/// One buffer of a list, or one transfer of a batch. Never empty.
struct Piece {
  std::byte* data;
  std::size_t length;
  std::uint64_t address;  ///< In a list, its offset in the whole. In a batch, its remote address.
  std::uint64_t key;
};
using Pieces = std::vector<Piece>;

inline MutableBytes writable_view(Bytes data) noexcept { return {const_cast<std::byte*>(data.data()), data.size()}; }

/// What a call was given. Valid during that call.
struct Payload {
  Payload() noexcept = default;
  Payload(Bytes bytes) noexcept : whole(writable_view(bytes)) {}
  Payload(MutableBytes bytes) noexcept : whole(bytes) {}
  Payload(Gather list) noexcept : gather(list.pieces) {}
  Payload(Scatter list) noexcept : scatter(list.pieces) {}

  [[nodiscard]] bool is_list() const noexcept { return !gather.empty() || !scatter.empty(); }
  /// Appends a list's pieces, and returns their size. Throws if there are too many, or if memory runs out.
  std::size_t append_to(Pieces& pieces) const;

  MutableBytes whole;
  std::span<const Bytes> gather;
  std::span<const MutableBytes> scatter;
};

/// Throws if there would be too many, or if memory runs out.
void reserve_pieces(Pieces& pieces, std::size_t count);

/// Copy out of and into a list, from `offset` in the whole. The bytes must be within it.
void read_pieces(const Pieces& pieces, std::size_t offset, MutableBytes to) noexcept;
void write_pieces(const Pieces& pieces, std::size_t offset, Bytes from) noexcept;

/// What follows the header of a message that goes out: a prefix, and then part of a buffer or list.
class Body {
 public:
  Body() noexcept = default;
  Body(Bytes data, Bytes prefix = {}) noexcept : prefix_(prefix), data_(data.data()), length_(data.size()) {}
  Body(const Pieces& pieces, std::size_t offset, std::size_t length, Bytes prefix) noexcept
      : prefix_(prefix), pieces_(&pieces), offset_(offset), length_(length) {}

  [[nodiscard]] std::size_t size() const noexcept { return prefix_.size() + length_; }
  /// Whether all of it is at `data()`.
  [[nodiscard]] bool is_flat() const noexcept { return prefix_.empty() && !pieces_; }
  [[nodiscard]] const std::byte* data() const noexcept { return data_; }

  void copy_to(std::byte* to) const noexcept {
    wire::copy(to, prefix_);
    to += prefix_.size();
    pieces_ ? read_pieces(*pieces_, offset_, {to, length_}) : wire::copy(to, {data_, length_});
  }

 private:
  Bytes prefix_;
  const std::byte* data_ = nullptr;
  const Pieces* pieces_ = nullptr;
  std::size_t offset_ = 0;
  std::size_t length_ = 0;
};

}  // namespace heddle::detail
