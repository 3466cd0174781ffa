// Messages, writes and flushes that go out. A write that does not fit the ring at once holds up later ones of these,
// which keeps them in order with no queue.
#include "connection.hpp"
#include "transport.hpp"

namespace heddle::shm {

heddle_result Connection::refuse() noexcept {
  if (!is_open()) return HEDDLE_FAILED;
  await_peer();
  return HEDDLE_FULL;
}

void Connection::accept_work() noexcept {
  ++work_count_;
  transport_.schedule(*this);
}

heddle_result Connection::post_message(heddle_header header, const void* payload, std::size_t length) noexcept {
  if (!takes_posts()) return refuse();
  if (length < short_bound_) {
    if (!writer_.find_slot()) return refuse();
    fill_slot(header, payload, length);
    return HEDDLE_OK;
  }
  const std::span data(static_cast<const std::byte*>(payload), length);
  if (writer_.find_slots(sizeof header + length)) {
    constexpr std::size_t in_first_slot = sizeof(Slot::body) - sizeof header;
    writer_.publish_wide([&](std::byte* body) { std::memcpy(put_header(body, header), payload, in_first_slot); },
                         data.subspan(in_first_slot));
  } else {
    // The payload starts a cache line, since some processors copy many times slower if it is a little past one.
    std::byte* const to = writer_.find_bulk(cache_line + length);
    message_waits_ = !to;
    if (!to) return refuse();
    put_header(to + cache_line - sizeof header, header);
    writer_.publish(Kind::message, {}, data, sizeof header);
    served_last_ = false;
  }
  bell_.tell_peer();
  return HEDDLE_OK;
}

heddle_result Connection::send(const heddle_work& work) noexcept {
  if (!takes_work()) return refuse();
  const auto* message = static_cast<const std::byte*>(work.data);
  const heddle_result result =
      inject(snapshot<heddle_header>(message), message + sizeof(heddle_header), work.length - sizeof(heddle_header));
  if (result != HEDDLE_OK) return result;
  accept_work();
  done_.push(work.context);
  return HEDDLE_OK;
}

bool Connection::post_bulk(Kind kind, std::span<const std::byte> data, const Extra& extra) noexcept {
  if (!writer_.find_bulk(data.size())) {
    await_peer();
    return false;
  }
  writer_.publish(kind, extra, data);
  bell_.tell_peer();
  return true;
}

bool Connection::post_bare(Kind kind, const Extra& extra) noexcept {
  if (!writer_.find_slot()) {
    await_peer();
    return false;
  }
  writer_.publish(kind, extra, {});
  bell_.tell_peer();
  return true;
}

heddle_result Connection::inject_write(std::span<const std::byte> data, std::uint64_t address,
                                       std::uint64_t key) noexcept {
  if (!takes_posts()) return refuse();
  if (windows_.has(key) && windows_.write(data, address, key)) return HEDDLE_OK;
  if (data.size() > sizeof(ShortWrite::data)) {
    return post_bulk(Kind::write, data, {.key = key, .address = address}) ? HEDDLE_OK : HEDDLE_FULL;
  }
  if (!writer_.find_slot()) return refuse();
  std::byte* const body = writer_.body();
  std::memcpy(body + offsetof(ShortWrite, key), &key, sizeof key);
  std::memcpy(body + offsetof(ShortWrite, address), &address, sizeof address);
  copy_short(body + offsetof(ShortWrite, data), data.data(), data.size());
  writer_.publish(Kind::short_write, data.size());
  bell_.tell_peer();
  return HEDDLE_OK;
}

heddle_result Connection::write(const heddle_work& work) noexcept {
  if (!takes_posts() || !takes_work()) return refuse();
  accept_work();
  write_ = {{static_cast<std::byte*>(work.data), work.length},
            work.remote_address,
            work.remote_key,
            work.context,
            work.length};
  advance_write();
  return HEDDLE_OK;
}

/// The peer can start on the first piece only once it is whole, and each has a fixed cost.
std::size_t Connection::piece_of(std::size_t whole_length) const noexcept {
  return std::clamp<std::size_t>(in_whole_lines(whole_length / 4), 8 << 10, largest_piece_);
}

void Connection::advance_write() noexcept {
  for (std::size_t copied = 0; copied < most_at_once && !write_->bytes.empty();) {
    std::span<const std::byte> piece = write_->next(most_at_once);
    if (!windows_.write(piece, write_->address, write_->key)) {
      piece = write_->next(piece_of(write_->whole_length));
      if (!post_bulk(Kind::write, piece, {.key = write_->key, .address = write_->address})) break;
    }
    write_->skip(piece.size());
    copied += piece.size();
    has_moved_ = true;
  }
  if (write_->bytes.empty()) done_.push(std::exchange(write_, std::nullopt)->context);
  refresh_fast_path();
}

/// Plain copies have arrived already, so the peer is asked only if something has gone through the ring.
heddle_result Connection::flush(void* context) noexcept {
  if (!takes_posts() || !takes_work() || flush_) return refuse();
  if (writer_.written() != flushed_to_) {
    if (!post_bare(Kind::flush)) return HEDDLE_FULL;
    ++flushes_sent_;
    flushed_to_ = writer_.written();
  }
  accept_work();
  flush_ = context;
  return HEDDLE_OK;
}

void Connection::advance_flush() noexcept {
  if (peer_->flushes.load(std::memory_order_acquire) != flushes_sent_) return await_peer();
  done_.push(std::exchange(flush_, nullptr));
}

}  // namespace heddle::shm
