#include "memory/buffer.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace heddle::detail {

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
  pipeline = nullptr;
  pieces.clear();
  if (pieces.capacity() > most_kept) pieces = Pieces();
}

void read_pieces(const Pieces& pieces, std::size_t offset, MutableBytes to) noexcept {
  walk_pieces(pieces, offset, to.size(),
              [&](const Piece&, MutableBytes part, std::size_t done) { copy(to.data() + done, part); });
}

void write_pieces(const Pieces& pieces, std::size_t offset, Bytes from) noexcept {
  walk_pieces(pieces, offset, from.size(), [&](const Piece&, MutableBytes part, std::size_t done) {
    copy(part.data(), from.subspan(done, part.size()));
  });
}

}  // namespace heddle::detail
