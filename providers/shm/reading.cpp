// A read goes one of three ways: a plain copy from a mapped segment, cross-memory attach, or an `ask`, which the peer
// answers piece by piece while we copy the pieces out. The last is the one that the others fall back on, so the owner
// alone refuses a key.
#include "connection.hpp"
#include "transport.hpp"

namespace heddle::shm {

heddle_result Connection::read(const heddle_work& work) noexcept {
  if (!takes_work() || waiting_reads_.size() + asked_reads_.size() == max_asks) return refuse();
  accept_work();
  waiting_reads_.push({{static_cast<std::byte*>(work.data), work.length},
                       work.remote_address,
                       work.remote_key,
                       work.context,
                       work.length});
  advance_reads(false);
  return HEDDLE_OK;
}

/// Only a poll copies, and only so much.
void Connection::advance_reads(bool may_copy) noexcept {
  for (std::size_t copied = 0; !waiting_reads_.empty() && copied < most_at_once;) {
    Transfer& read = waiting_reads_.front();
    if (!read.way && !windows_.has(read.key)) read.way = choose_way(read.bytes.size());
    if (read.way == Pacer::through_ring) {
      if (!post_bare(Kind::ask, {.key = read.key, .address = read.address, .wanted = read.bytes.size()})) return;
      if (read.whole_length >= Pacer::least_across) read.start = Clock::now();
      asked_reads_.push(waiting_reads_.pop());
      continue;
    }
    // Reading across in turn keeps the times of the two ways apart.
    if (!may_copy || (read.way && !asked_reads_.empty())) return;
    copied += read.next(most_at_once).size();
    copy_for_read(read);
    if (read.bytes.empty()) end_read(waiting_reads_.pop());
  }
}

Pacer::Way Connection::choose_way(std::size_t length) noexcept {
  if (length < Pacer::least_across || !peer_memory_.is_readable()) return Pacer::through_ring;
  return transport_.cross_memory() == CrossMemory::on ? Pacer::across : pacer_.choose(length);
}

void Connection::copy_for_read(Transfer& read) noexcept {
  const std::span<std::byte> piece = read.next(most_at_once);
  has_moved_ = true;
  if (read.way && read.bytes.size() == read.whole_length) read.start = Clock::now();
  if (read.way ? peer_memory_.read(piece, read.address, read.key) : windows_.read(piece, read.address, read.key)) {
    return read.skip(piece.size());
  }
  read.way = Pacer::through_ring;
  read.whole_length = 0;  // its time would say nothing
}

void Connection::end_read(const Transfer& read) noexcept {
  done_.push(read.context);
  if (!read.way || read.whole_length < Pacer::least_across) return;
  const Clock::time_point now = Clock::now();
  pacer_.note(*read.way, read.whole_length, now - std::max(read.start, std::exchange(last_read_end_, now)));
}

void Connection::on_data(std::span<const std::byte> data) noexcept {
  if (asked_reads_.empty() || data.size() > asked_reads_.front().bytes.size()) {
    return fail(HEDDLE_CAUSE_NONSENSE, "the peer sent data that was not asked for");
  }
  Transfer& read = asked_reads_.front();
  copy_out_of_ring(read.bytes.data(), data.data(), data.size());
  read.skip(data.size());
  if (read.bytes.empty()) end_read(asked_reads_.pop());
}

void Connection::on_ask(const Extra& ask) noexcept {
  if (asks_.full() || ask.wanted == 0)
    return fail(HEDDLE_CAUSE_NONSENSE, "the peer asks for too many reads, or an empty one");
  asks_.push({ask.key, ask.address, ask.wanted, piece_of(ask.wanted)});
  serve_asks();
}

void Connection::serve_asks() noexcept {
  // Pieces would otherwise take all room as it came free, and a long message would never fit.
  has_yielded_ = std::exchange(message_waits_, false) && served_last_;
  if (has_yielded_) return;
  for (std::size_t copied = 0; !asks_.empty() && copied < most_at_once;) {
    Ask& ask = asks_.front();
    // Looked up for each piece, since the registration may go between two of them.
    const std::byte* source = resolve(ask, HEDDLE_ACCESS_REMOTE_READ);
    const std::size_t length = std::min<std::uint64_t>(ask.length, asks_.size() > 1 ? largest_piece_ : ask.piece);
    if (!source || !post_bulk(Kind::data, {source, length}, {})) return;
    ask.address += length;
    ask.length -= length;
    copied += length;
    has_moved_ = served_last_ = true;
    if (ask.length == 0) asks_.pop();
  }
}

}  // namespace heddle::shm
