// Records that come in. Each is whatever the peer chose to write.
#include <cinttypes>
#include <cstdio>

#include "connection.hpp"
#include "transport.hpp"

namespace heddle::shm {

/// A message stays in the ring until the next poll, and so does all that follows it.
heddle_event* Connection::receive_any(heddle_event* out, heddle_event* end, bool holds_messages) noexcept {
  std::size_t held = 0;
  std::size_t copied = 0;
  bool is_within_stretch = true;
  const std::size_t reads = asked_reads_.size();
  // Holding little lets the peer fill the ring while the core empties it.
  while (is_open() && is_within_stretch && out != end && held < largest_piece_ / 2 && copied < most_at_once &&
         asked_reads_.size() == reads) {
    const std::uint64_t peeked = reader_.peek();
    if (RingReader::is_empty(peeked)) break;
    // A wrong lap makes a kind that does not exist.
    const auto kind = static_cast<Kind>(std::min<std::uint64_t>(peeked >> Slot::kind_shift, UINT8_MAX));
    const std::size_t length = peeked & Slot::length_mask;
    const std::byte* const message = take_record(kind, length);
    is_within_stretch = reader_.step();
    if (message) *out++ = {HEDDLE_EVENT_MESSAGE, static_cast<std::uint32_t>(length), owner_, message};
    holds_messages |= message != nullptr;
    has_moved_ |= !message;
    (holds_messages ? held : copied) += length;
    owes_room_ |= kind == Kind::message || kind == Kind::write || kind == Kind::data;
    if (owes_room_ && !holds_messages) free_room();
  }
  out = report(out, end);
  if (!is_within_stretch) return end_stretch(out);
  if (owes_room_ || has_chores()) transport_.schedule(*this);
  return out;
}

const std::byte* Connection::join_if_wide(std::uint64_t peeked) noexcept {
  if (peeked >> Slot::kind_shift != static_cast<std::uint64_t>(Kind::wide_message)) return nullptr;
  WideMessage& joined = transport_.place_for_wide_message();
  if (!reader_.take_wide(peeked & Slot::length_mask, joined)) return nullptr;
  transport_.keep_wide_message();
  return joined.front().data();
}

/// Returns where it is if it is a message.
const std::byte* Connection::take_record(Kind kind, std::size_t length) noexcept {
  const std::byte* const body = reader_.body();
  const auto extra = snapshot<Extra>(body);
  switch (kind) {
    case Kind::short_message:
      if (length <= sizeof(Slot::body)) return body;
      break;
    case Kind::wide_message:
      if (const std::byte* joined = join_if_wide(stamp_of(kind) + length)) return joined;
      break;
    case Kind::short_write:
      if (length > sizeof(ShortWrite::data)) break;
      on_write(snapshot<std::uint64_t>(body + offsetof(ShortWrite, key)),
               snapshot<std::uint64_t>(body + offsetof(ShortWrite, address)),
               {body + offsetof(ShortWrite, data), length});
      return nullptr;
    case Kind::message:
    case Kind::write:
    case Kind::data: {
      const std::byte* const bulk = reader_.take_bulk(extra.position, length);
      if (!bulk) break;
      if (kind == Kind::message) return bulk;
      kind == Kind::write ? on_write(extra.key, extra.address, {bulk, length}) : on_data({bulk, length});
      return nullptr;
    }
    case Kind::ask: on_ask(extra); return nullptr;
    case Kind::flush:
      own_->flushes.store(++flushes_seen_, std::memory_order_release);
      bell_.tell_peer(Bell::wants_room_too);
      return nullptr;
    case Kind::look:
      windows_.prune();
      read_line();
      return nullptr;
  }
  fail(HEDDLE_CAUSE_NONSENSE, "the peer wrote nonsense into the shared ring");
  return nullptr;
}

heddle_event* Connection::end_stretch(heddle_event* out) noexcept {
  reader_.begin_stretch();
  bell_.note_busy();
  owes_room_ = true;
  transport_.schedule(*this);
  return out;
}

void Connection::free_room() noexcept {
  owes_room_ = false;
  reader_.free(*own_);
  bell_.tell_peer(Bell::wants_room_too);
}

void Connection::on_write(std::uint64_t key, std::uint64_t address, std::span<const std::byte> data) noexcept {
  if (std::byte* target = resolve({key, address, data.size()}, HEDDLE_ACCESS_REMOTE_WRITE)) {
    copy_out_of_ring(target, data.data(), data.size());
  }
}

/// Null if the connection has failed instead.
std::byte* Connection::resolve(const Ask& range, std::uint64_t right) noexcept {
  if (std::byte* bytes = transport_.registry().resolve(range.key, range.address, range.length, right)) return bytes;
  std::array<char, 160> text{};
  std::snprintf(text.data(), text.size(), "a %s of %" PRIu64 " bytes is not within a live region that allows it",
                right == HEDDLE_ACCESS_REMOTE_READ ? "get" : "put", range.length);
  fail(HEDDLE_CAUSE_TRESPASS, text.data());
  return nullptr;
}

}  // namespace heddle::shm
