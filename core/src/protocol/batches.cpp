#include "protocol/batches.hpp"

#include <array>
#include <cstring>

#include "base/failure.hpp"
#include "wire/device_keys.hpp"

namespace heddle::detail {
namespace {

// A longer batch takes a request.
constexpr std::size_t most_short_puts = 256;

/// A key's connection and rights, as one word.
std::uint64_t grant_of(const KeyFields& key) noexcept {
  static_assert(offsetof(KeyFields, connection) + 8 == sizeof key &&
                offsetof(KeyFields, access) > offsetof(KeyFields, connection));
  std::uint64_t grant = 0;
  std::memcpy(&grant, reinterpret_cast<const std::byte*>(&key) + offsetof(KeyFields, connection), sizeof grant);
  return grant;
}

}  // namespace

/// `fill` lists the pieces and returns their sum, or throws. `posted` counts those that have already gone.
template <class Fill>
Ticket Batches::start(Access access, const PutOptions& options, std::size_t posted, Fill fill) noexcept {
  Request* batch = backlog_.has_room() ? backlog_.begin_transfer(*this) : nullptr;
  if (!batch) return backlog_.refuse_unstarted(Fence::Kind::transfer);
  Buffer& buffer = batch->buffer;
  batch->needs_reset = true;
  batch->region = 0;
  try {
    buffer.length = fill(*batch, buffer.pieces);
  } catch (...) {
    batch->status = current_failure();
  }
  if (buffer.length == 0) {
    backlog_.finish(*batch);
    return completions().ticket(batch);
  }
  buffer.data = buffer.pieces.front().data;
  buffer.offset = posted;
  batch->started = posted != 0;
  batch->step = access == Access::write ? putting : getting;
  if (may_have_device_memory() || batch->has_device_key) [[unlikely]]
    batch->step = access == Access::write ? putting_anywhere : getting_anywhere;
  batch->is_timed = options.timeout != no_timeout;
  (access == Access::write ? link_.meter.put : link_.meter.got).note(buffer.length, buffer.pieces.size());
  if (!options.notify) completions().set_timeout(*batch, options.timeout);
  link_.outbox.queue(Outbox::transfers).push_back(*batch);
  link_.outbox.pump();
  return completions().ticket(batch);
}

template <class Item>
Ticket Batches::start_items(Access access, std::span<const Item> items, const PutOptions& options,
                            std::size_t posted) noexcept {
  return start(access, options, posted, [&](Request& batch, Pieces& pieces) {
    reserve_pieces(pieces, items.size());
    std::size_t length = 0;
    for (const Item& item : items) {
      const KeyFields& key = item.key.fields_;
      if (!permits(link_, key, access, item.offset, item.data.size()) &&
          !permits_device(batch, key, access, item.offset, item.data.size())) [[unlikely]] {
        const Status why = denial(link_, key, access, item.offset, item.data.size());
        raise(why.code(), "item {} of the batch: {}", &item - items.data(), why.message());
      }
      if (item.data.empty()) continue;
      pieces.push_back({writable_view(item.data).data(), item.data.size(), key.address + item.offset, key.secret,
                        key.region, false, wire::is_served_by_messages(key)});
      length += item.data.size();
    }
    return length;
  });
}

bool Batches::permits_device(Request& batch, const KeyFields& key, Access access, std::uint64_t offset,
                             std::size_t length) noexcept {
  if (!permits(link_, wire::with_plain_rights(key), access, offset, length)) return false;
  if (access == Access::write) backlog_.ordering.note_device_write(batch);
  return batch.has_device_key = true;
}

/// Returns their sum, or 0 if a key does not permit one.
inline std::size_t Batches::list_writes(std::span<const Put> puts, heddle_short_write* writes) const noexcept {
  const KeyFields& first = puts.front().key.fields_;
  if (!permits(link_, first, Access::write, 0, 0)) return 0;
  // No key's grant is 0, so then each is checked in full.
  const std::uint64_t usual_grant = link_.keys.any_is_revoked() ? 0 : grant_of(first);
  std::size_t length = 0;
#pragma GCC unroll 4
  for (const Put& put : puts) {
    const KeyFields& key = put.key.fields_;
    if (grant_of(key) != usual_grant) [[unlikely]] {
      if (!permits(link_, key, Access::write, 0, 0)) return 0;
    }
    const std::uint64_t end = put.offset + put.data.size();
    if (end < put.offset || end > key.length) [[unlikely]]
      return 0;
    length += put.data.size();
    *writes++ = {put.data.data(), put.data.size(), key.address + put.offset, key.secret};
  }
  return length;
}

/// Short puts that the provider takes at once need no request. The backlog must have room for what it does not take.
Ticket Batches::put(std::span<const Put> puts, const PutOptions& options) noexcept {
  std::array<heddle_short_write, most_short_puts> writes;
  const std::size_t longest = transfers_.longest_injected();
  const bool may_try = longest != 0 && puts.size() - 1 < writes.size() && !options.notify && backlog_.has_room() &&
                       !may_have_device_memory();
  const std::size_t length = may_try ? list_writes(puts, writes.data()) : 0;
  const std::size_t posted = length != 0 ? link_.lane.inject_writes({writes.data(), puts.size()}, longest) : 0;
  if (length == 0 || posted != puts.size()) return start_items(Access::write, puts, options, posted);
  link_.meter.put.note(length, posted);
  return completions().succeeded();
}

Ticket Batches::get(std::span<const Get> gets, const PutOptions& options) noexcept {
  return start_items(Access::read, gets, options, 0);
}

Ticket Batches::list(Access access, const Payload& buffers, const KeyFields& key, std::uint64_t offset,
                     const PutOptions& options) noexcept {
  return start(access, options, 0, [&](Request& batch, Pieces& pieces) {
    const std::size_t length = buffers.append_to(pieces);
    if (!permits(link_, key, access, offset, length) && !permits_device(batch, key, access, offset, length))
      throw Error(denial(link_, key, access, offset, length));
    for (Piece& piece : pieces) {
      piece.address += key.address + offset;
      piece.key = key.secret;
      piece.region = key.region;
      piece.is_served_by_messages = wire::is_served_by_messages(key);
    }
    return length;
  });
}

/// As for any lone transfer, a bad key counts before a full backlog.
Ticket Batches::lone(Access access, MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
                     const PutOptions& options) noexcept {
  if (!permits(link_, wire::with_plain_rights(key), access, offset, buffer.size()))
    return backlog_.refuse_post(Fence::Kind::transfer, denial(link_, key, access, offset, buffer.size()));
  return buffer.empty() ? backlog_.ended(link_.refusal) : list(access, Scatter({&buffer, 1}), key, offset, options);
}

void Batches::let_go(Request& batch, const Status& why) noexcept {
  ++batch.in_flight;  // so that it does not end with a child
  if (!batch.is_draining) cut_short(batch, why);
  backlog_.for_each_child(batch, [&](Request& child) { let_child_go(child, why); });
  --batch.in_flight;
  backlog_.drain(batch);
}

/// A batch's `offset` counts its pieces.
Posting Batches::post(Request& batch) noexcept {
  Buffer& buffer = batch.buffer;
  batch.started = buffer.offset != 0;
  if (buffer.offset == buffer.pieces.size()) {
    backlog_.ordering.note_landed(batch);
    backlog_.drain(batch);
    return Posting::posted;
  }
  const Piece& piece = buffer.pieces[buffer.offset];
  if (link_.keys.is_revoked(piece.region)) [[unlikely]] {
    cut_short(batch, revocation(link_, piece.region));
    return Posting::posted;
  }
  if (batch.step == putting && piece.length <= link_.info.inline_put_limit) {
    if (!link_.lane.inject_write({piece.data, piece.length}, piece.address, piece.key, link_.lane.defer_doorbell()))
      return Posting::retry;
    batch.started = true;
  } else {
    Request* child = batch.step <= putting
                         ? transfers_.begin_piece(batch, piece, batch.step == putting)
                         : device_transfers_.begin_piece(batch, piece, batch.step == putting_anywhere);
    if (!child) return Posting::wait;
    if (!batch.started) batch.companion = child;
  }
  backlog_.note_headway(batch);
  ++buffer.offset;
  return Posting::posted;
}

}  // namespace heddle::detail
