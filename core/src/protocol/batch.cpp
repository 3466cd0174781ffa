// Batches of puts or gets, and lists, which are batches to consecutive addresses.
//
// A batch posts its short puts itself. Each other piece becomes a child, made only when the one before it has been
// posted, and goes the way of a lone transfer. The doorbell waits for the end of the burst: see `pump`.
#include <algorithm>

#include "protocol/channel.hpp"

namespace heddle::detail {
namespace {

Step piece_step(Step batch) noexcept { return batch == Step::put_batch ? Step::put : Step::get; }

}  // namespace

/// `posted` counts the pieces that have already gone.
template <class Fill>
Ticket Channel::start_batch(Step step, const PutOptions& options, std::size_t posted, Fill fill) noexcept {
  if (Status refusal = admission(options.notify.has_value()); !refusal.ok()) return refuse_transfer(std::move(refusal));
  Request* batch = begin_transfer(step);
  if (!batch) return engine_.ticket(nullptr);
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
  const bool may_try = !options.notify && outstanding() < engine_.tuning().backlog;
  const std::size_t length = may_try ? length_if_short(puts) : 0;
  const std::size_t posted = length != 0 ? inject_puts(puts) : 0;
  if (length == 0 || posted != puts.size()) return start_batch(Step::put_batch, puts, options, posted);
  meter_.put.note(length, posted);
  return {nullptr, home_};
}

/// Their sum, or 0 unless each could take the fast path.
std::size_t Channel::length_if_short(std::span<const Put> puts) const noexcept {
  if (puts.size() > max_pieces) return 0;
  std::size_t length = 0;
  for (const Put& put : puts) {
    if (!may_inject(put.data, put.key.fields_, put.offset)) [[unlikely]]
      return 0;
    length += put.data.size();
  }
  return length;
}

/// Returns how many the provider has taken.
std::size_t Channel::inject_puts(std::span<const Put> puts) noexcept {
  const std::uint32_t flags = defer_doorbell();
  const auto refused = std::ranges::find_if(puts, [&](const Put& put) {
    const KeyFields& key = put.key.fields_;
    return inject_write_(connection_, put.data.data(), put.data.size(), key.address + put.offset, key.secret, flags) !=
           HEDDLE_OK;
  });
  ring_if_owed();
  return refused - puts.begin();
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

/// The child takes its place just before the batch, in every list.
bool Channel::begin_piece(Request& batch, const Piece& piece) noexcept {
  Request* child = engine_.begin(piece_step(batch.step), {piece.data, piece.length});
  if (!child) return false;
  Engine::adopt(batch, *child);
  if (!batch.started) batch.companion = child;
  child->channel = this;
  child->outgoing = child->is_piece = true;
  child->is_timed = batch.is_timed;
  child->order = batch.order;
  child->remote_address = piece.address;
  child->remote_key = piece.key;
  outgoing_.insert(outgoing_.iterator_to(batch), *child);
  unlanded_.insert(unlanded_.iterator_to(batch), *child);
  queues_[transfers].push_front(*child);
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
