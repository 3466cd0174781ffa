#include "writes.hpp"

namespace heddle::shm {

bool Writes::inject(Bytes data, std::uint64_t address, std::uint64_t key) noexcept {
  return (windows_.has(key) && windows_.write(data, address, key)) || ring_.post(Kind::write, {key, address}, data);
}

void Writes::start_in_pieces(const heddle_work& work) noexcept {
  write_ = Transfer::of(work);
  advance_write();
}

/// Copies to a window have arrived already, so the peer is asked only if something has gone through the ring.
bool Writes::start_flush(void* context) noexcept {
  if (is_flushing() || (ring_.written() != flush_position_ && !ring_.post(Kind::flush))) return false;
  flush_position_ = ring_.written();
  flush_ = context;
  return true;
}

void Writes::advance() noexcept {
  if (is_writing()) advance_write();
  if (is_flushing() && ring_.has_freed(flush_position_)) completions_.complete(std::exchange(flush_, nullptr));
}

void Writes::advance_write() noexcept {
  for (std::size_t copied = 0; copied < most_bytes_a_poll && !write_->bytes.empty();) {
    Bytes piece = write_->next(most_bytes_a_poll);
    if (!windows_.write(piece, write_->address, write_->key)) {
      piece = write_->next(ring_.piece_size(write_->whole_length));
      if (!ring_.post(Kind::write, {write_->key, write_->address}, piece)) break;
    }
    write_->skip(piece.size());
    copied += piece.size();
    completions_.note_progress();
  }
  if (write_->bytes.empty()) completions_.complete(std::exchange(write_, std::nullopt)->context);
}

void* Writes::cancel_one() noexcept {
  return is_writing() ? std::exchange(write_, std::nullopt)->context : std::exchange(flush_, nullptr);
}

}  // namespace heddle::shm
