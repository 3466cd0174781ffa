// A caller's bytes, whether they are one buffer or a list.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "common/copy.hpp"
#include "heddle/message.hpp"
#include "memory/registration.hpp"

namespace heddle::detail {

class Pipeline;

/// One buffer of a list, or one transfer of a batch. Never empty.
struct Piece {
  std::byte* data;
  std::size_t length;
  std::uint64_t address;  ///< In a list, its offset in the whole. In a batch, its remote address.
  std::uint64_t key = 0;
  std::uint64_t region = 0;
  bool is_on_device = false;           ///< In a list that has a pipeline.
  bool is_served_by_messages = false;  ///< In a batch: its region is device memory that no card reaches.
};
using Pieces = std::vector<Piece>;

inline MutableBytes writable_view(Bytes data) noexcept { return {const_cast<std::byte*>(data.data()), data.size()}; }

[[gnu::always_inline]] inline void copy(std::byte* to, Bytes from) noexcept {
  copy_bytes(to, from.data(), from.size());
}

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

/// Calls `visit(piece, part, done)` for each part of `length` bytes from `offset` in a list, where `done` bytes came
/// before it.
template <class Visit>
void walk_pieces(const Pieces& pieces, std::size_t offset, std::size_t length, Visit visit) noexcept {
  auto piece = std::prev(std::ranges::upper_bound(pieces, offset, {}, &Piece::address));
  for (std::size_t done = 0; done < length; ++piece) {
    const std::size_t skipped = offset + done - piece->address;
    const MutableBytes part(piece->data + skipped, std::min(piece->length - skipped, length - done));
    visit(*piece, part, done);
    done += part.size();
  }
}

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
  /// Whether all of it is in `prefix()` and `rest()`.
  [[nodiscard]] bool is_contiguous() const noexcept { return !pieces_; }
  [[nodiscard]] Bytes prefix() const noexcept { return prefix_; }
  [[nodiscard]] Bytes rest() const noexcept { return {data_, length_}; }

  [[gnu::always_inline]] void copy_to(std::byte* to) const noexcept {
    copy(to, prefix_);
    to += prefix_.size();
    pieces_ ? read_pieces(*pieces_, offset_, {to, length_}) : copy(to, {data_, length_});
  }

 private:
  Bytes prefix_;
  const std::byte* data_ = nullptr;
  const Pieces* pieces_ = nullptr;
  std::size_t offset_ = 0;
  std::size_t length_ = 0;
};

/// The caller's memory for as long as a request needs it, and how far the request has come through it.
struct Buffer {
  void hold(MutableBytes whole) noexcept {
    data = whole.data();
    length = whole.size();
  }
  /// Throws if a list is too long, or if memory runs out.
  void hold(const Payload& payload);
  void drop_pieces() noexcept;

  [[nodiscard]] std::size_t left() const noexcept { return length - offset; }

  std::byte* data = nullptr;  ///< Null once it is no longer needed. Of a list or a batch, its first piece.
  std::size_t length = 0;
  Pieces pieces;           ///< Empty but for a list, a batch or device memory.
  std::size_t offset = 0;  ///< How much has been posted, or has arrived.
  Lease lease;
  Pipeline* pipeline = nullptr;  ///< Null unless some of it is device memory.
};

}  // namespace heddle::detail
