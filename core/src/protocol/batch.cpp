// Batches of puts or gets, and lists, which are batches to consecutive addresses.
//
// A batch posts its short puts itself. Each other piece becomes a child, made only when the one before it has been
// posted, and goes the way of a lone transfer. The doorbell waits for the end of the burst: see `pump`.
#include <algorithm>
#include <array>
#include <cstring>

#include "protocol/channel.hpp"

namespace heddle::detail {
namespace {

// A longer batch takes a request.
constexpr std::size_t most_short_puts = 256;

/// A key's connection and rights, as one word.
std::uint64_t terms_of(const KeyFields& key) noexcept {
  static_assert(offsetof(KeyFields, connection) + 8 == sizeof key &&
                offsetof(KeyFields, access) > offsetof(KeyFields, connection));
  std::uint64_t terms = 0;
  std::memcpy(&terms, reinterpret_cast<const std::byte*>(&key) + offsetof(KeyFields, connection), sizeof terms);
  return terms;
}

Step piece_step(Step batch) noexcept { return batch == Step::put_batch ? Step::put : Step::get; }

}  // namespace

/// `posted` counts the pieces that have already gone.
template <class Fill>
Ticket Channel::start_batch(Step step, const PutOptions& options, std::size_t posted, Fill fill) noexcept {
  if (Status refusal = admission(options.notify.has_value()); !refusal.ok()) return refuse_transfer(refusal);
  Request* batch = begin_transfer(step);
  if (!batch) return refuse_transfer(Status(Code::out_of_resources));
  try {
    batch->length = fill(batch->pieces);
  } catch (...) {
    batch->status = current_failure();
    batch->pieces.clear();
  }
  if (batch->pieces.empty()) {
    finish(*batch);
  } else {
    batch->data = batch->pieces.front().data;
    batch->offset = posted;
    batch->started = posted != 0;
    (step == Step::put_batch ? meter_.put : meter_.got).note(batch->length, batch->pieces.size());
    launch_transfer(*batch, options);
  }
  return options.notify ? notify_after(engine_.ticket(batch), options) : engine_.ticket(batch);
}

template <class Item>
Ticket Channel::start_batch(Step step, std::span<const Item> items, const PutOptions& options,
                            std::size_t posted) noexcept {
  return start_batch(step, options, posted, [&](Pieces& pieces) {
    reserve_pieces(pieces, items.size());
    std::size_t length = 0;
    for (const Item& item : items) {
      const KeyFields& key = item.key.fields_;
      if (!permits(key, right_for(piece_step(step)), item.offset, item.data.size())) [[unlikely]] {
        const Status why = denial(piece_step(step), key, item.offset, item.data.size());
        raise(why.code(), "item {} of the batch: {}", &item - items.data(), why.message());
      }
      if (item.data.empty()) continue;
      pieces.push_back({writable_view(item.data).data(), item.data.size(), key.address + item.offset, key.secret});
      length += item.data.size();
    }
    return length;
  });
}

/// Short puts that the provider takes at once need no request. The backlog must have room for what it does not take.
Ticket Channel::batch(std::span<const Put> puts, const PutOptions& options) noexcept {
  std::array<heddle_short_write, most_short_puts> writes;
  const bool may_try =
      put_bound_ != 0 && puts.size() - 1 < writes.size() && !options.notify && outstanding() < engine_.tuning().backlog;
  const std::size_t length = may_try ? list_writes(puts, writes.data()) : 0;
  const std::size_t posted = length != 0 ? inject_writes({writes.data(), puts.size()}) : 0;
  if (length == 0 || posted != puts.size()) return start_batch(Step::put_batch, puts, options, posted);
  meter_.put.note(length, posted);
  return {nullptr, home_};
}

/// Returns their sum, or 0 if a key does not permit one.
inline std::size_t Channel::list_writes(std::span<const Put> puts, heddle_short_write* writes) const noexcept {
  const KeyFields& first = puts.front().key.fields_;
  if (!permits(first, Access::write, 0, 0)) return 0;
  const std::uint64_t usual_terms = terms_of(first);
  std::size_t length = 0;
#pragma GCC unroll 4
  for (const Put& put : puts) {
    const KeyFields& key = put.key.fields_;
    if (terms_of(key) != usual_terms) [[unlikely]] {
      if (!permits(key, Access::write, 0, 0)) return 0;
    }
    const std::uint64_t end = put.offset + put.data.size();
    if (end < put.offset || end > key.length) [[unlikely]]
      return 0;
    length += put.data.size();
    *writes++ = {put.data.data(), put.data.size(), key.address + put.offset, key.secret};
  }
  return length;
}

/// Returns how many the provider has taken.
inline std::size_t Channel::inject_writes(std::span<const heddle_short_write> writes) noexcept {
  if (const auto call = transport_.calls().inject_writes)
    return call(connection_, writes.data(), writes.size(), put_bound_);
  const auto refused = std::ranges::find_if(writes, [&](const heddle_short_write& each) {
    return each.length - 1 >= put_bound_ || inject_write_(connection_, each.data, each.length, each.remote_address,
                                                          each.remote_key, defer_doorbell()) != HEDDLE_OK;
  });
  ring_if_owed();
  return refused - writes.begin();
}

Ticket Channel::batch(std::span<const Get> gets, const Options& options) noexcept {
  return start_batch(Step::get_batch, gets, {.timeout = options.timeout}, 0);
}

Ticket Channel::transfer_list(Step step, const Payload& list, const KeyFields& key, std::uint64_t offset,
                              const PutOptions& options) noexcept {
  return start_batch(step, options, 0, [&](Pieces& pieces) {
    const std::size_t length = list.append_to(pieces);
    if (!permits(key, right_for(piece_step(step)), offset, length)) {
      throw Error(denial(piece_step(step), key, offset, length));
    }
    for (Piece& piece : pieces) {
      piece.address += key.address + offset;
      piece.key = key.secret;
    }
    return length;
  });
}

/// A batch's `offset` counts its pieces.
Channel::Outcome Channel::post_piece(Request& batch) noexcept {
  batch.started = batch.offset != 0;
  if (batch.offset == batch.pieces.size()) {
    note_landed(batch);
    drain(batch);
    return Outcome::posted;
  }
  const Piece& piece = batch.pieces[batch.offset];
  if (batch.step == Step::put_batch && piece.length <= info_.inline_put_limit) {
    const Outcome outcome =
        note_post(inject_write_(connection_, piece.data, piece.length, piece.address, piece.key, defer_doorbell()));
    if (outcome != Outcome::posted) return outcome;
  } else if (!begin_piece(batch, piece)) {
    fail(Status(Code::out_of_resources));
    return Outcome::wait;
  }
  note_step(batch);
  ++batch.offset;
  return Outcome::posted;
}

bool Channel::begin_piece(Request& batch, const Piece& piece) noexcept {
  Request* child = begin_child(batch, piece_step(batch.step), {piece.data, piece.length});
  if (!child) return false;
  if (!batch.started) batch.companion = child;
  child->is_timed = batch.is_timed;
  child->remote_address = piece.address;
  child->remote_key = piece.key;
  unlanded_.insert(unlanded_.iterator_to(batch), *child);
  return true;
}

void Channel::ring_if_owed() noexcept {
  if (std::exchange(owes_doorbell_, false)) transport_.calls().ring(connection_);
}

std::uint32_t Channel::defer_doorbell() noexcept {
  owes_doorbell_ = transport_.calls().ring != nullptr;
  return owes_doorbell_ ? HEDDLE_POST_MORE : 0;
}

}  // namespace heddle::detail
