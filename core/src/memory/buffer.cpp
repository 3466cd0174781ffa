#include "memory/buffer.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

/// Calls `visit(part, done)` for each part of `length` bytes from `offset`, where `done` bytes came before it.
template <class Visit>
void walk(const Pieces& pieces, std::size_t offset, std::size_t length, Visit visit) noexcept {
  auto piece = std::prev(std::ranges::upper_bound(pieces, offset, {}, &Piece::address));
  for (std::size_t done = 0; done < length; ++piece) {
    const std::size_t skipped = offset + done - piece->address;
    const MutableBytes part(piece->data + skipped, std::min(piece->length - skipped, length - done));
    visit(part, done);
    done += part.size();
  }
}

}  // namespace

void reserve_pieces(Pieces& pieces, std::size_t count) {
  if (count > max_pieces) {
    raise(Code::invalid_argument, "a list or batch has {} pieces, and the limit is {}", count, max_pieces);
  }
  pieces.reserve(count);
}

std::size_t Payload::append_to(Pieces& pieces) const {
  reserve_pieces(pieces, gather.size() + scatter.size());
  std::size_t size = 0;
  const auto append = [&](Bytes piece) {
    if (!piece.empty()) pieces.push_back({writable_view(piece).data(), piece.size(), size});
    size += piece.size();
  };
  std::ranges::for_each(gather, append);
  std::ranges::for_each(scatter, append);
  return size;
}

void Buffer::hold(const Payload& payload) {
  hold(payload.whole);
  if (!payload.is_list()) return;
  length = payload.append_to(pieces);
  if (!pieces.empty()) data = pieces.front().data;
  if (pieces.size() == 1) pieces.clear();
}

void Buffer::drop_pieces() noexcept {
  constexpr std::size_t most_kept = 64;
  pieces.clear();
  if (pieces.capacity() > most_kept) pieces = Pieces();
}

void read_pieces(const Pieces& pieces, std::size_t offset, MutableBytes to) noexcept {
  walk(pieces, offset, to.size(), [&](MutableBytes part, std::size_t done) { copy(to.data() + done, part); });
}

void write_pieces(const Pieces& pieces, std::size_t offset, Bytes from) noexcept {
  walk(pieces, offset, from.size(),
       [&](MutableBytes part, std::size_t done) { copy(part.data(), from.subspan(done, part.size())); });
}

}  // namespace heddle::detail
