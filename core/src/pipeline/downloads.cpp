#include "pipeline/downloads.hpp"

namespace heddle::detail {

Bytes Downloads::read(Request& request) noexcept {
  if (request.has_lost_copy) return {};
  const Buffer& buffer = request.buffer;
  const std::size_t first = buffer.offset / chunk_size * chunk_size;
  const std::size_t end = std::min(buffer.length, first + most_ahead * chunk_size);
  for (std::size_t offset = first; offset < end; offset += chunk_size) {
    if (find(request, offset)) continue;
    if (offset != first && polls_without_read_ahead_ != 0) break;
    Chunk* const spare = find_spare(offset == first);
    if (!spare && offset == first) polls_without_read_ahead_ = 2;
    if (!spare) break;
    fetch(*spare, request, offset);
  }
  Chunk* const chunk = find(request, first);
  if (!chunk || chunk->state == State::copying) return {};
  chunk->last_use = ++uses_;
  return Bytes(data_of(*chunk), std::min(chunk_size, buffer.length - first)).subspan(buffer.offset - first);
}

Downloads::Chunk* Downloads::find(const Request& request, std::size_t offset) noexcept {
  const auto found = std::ranges::find_if(chunks_, [&](const Chunk& each) {
    return each.state != State::empty && each.request == request.id && each.offset == offset;
  });
  return found == chunks_.end() ? nullptr : &*found;
}

bool Downloads::is_unwanted(const Chunk& chunk) const noexcept {
  const Request* const request = chunk.state == State::empty ? nullptr : requests_.find(chunk.request);
  return !request || request->is_draining || request->buffer.offset >= chunk.offset + chunk_size;
}

Downloads::Chunk* Downloads::find_spare(bool may_take_away) noexcept {
  Chunk* oldest = nullptr;
  for (Chunk& chunk : chunks_) {
    if (chunk.state == State::copying) continue;
    if (is_unwanted(chunk)) return &chunk;
    if (chunk.state == State::idle && (!oldest || chunk.last_use < oldest->last_use)) oldest = &chunk;
  }
  return may_take_away ? oldest : nullptr;
}

void Downloads::fetch(Chunk& chunk, Request& request, std::size_t offset) noexcept {
  chunk = {State::copying, request.id, offset, ++uses_};
  queue_.open_batch(&request, nullptr).place = &chunk - chunks_.data();
  std::byte* const to = data_of(chunk);
  const std::size_t length = std::min(chunk_size, request.buffer.length - offset);
  walk_pieces(request.buffer.pieces, offset, length, [&](const Piece& piece, MutableBytes part, std::size_t done) {
    if (!piece.is_on_device) return copy(to + done, part);
    queue_.copy(to + done, part);
    total_.fetch_add(part.size(), std::memory_order_relaxed);
  });
  queue_.close_batch();
}

void Downloads::poll() noexcept {
  polls_without_read_ahead_ -= polls_without_read_ahead_ != 0 ? 1 : 0;
  if (std::exchange(has_fresh_, false)) {
    for (Chunk& chunk : chunks_) chunk.state = chunk.state == State::fresh ? State::idle : chunk.state;
  }
  reap();
}

void Downloads::reap() noexcept {
  queue_.reap([&](const CopyQueue::Batch& batch) {
    chunks_[batch.place].state = batch.status.ok() ? State::fresh : State::empty;
    has_fresh_ = true;
  });
}

}  // namespace heddle::detail
