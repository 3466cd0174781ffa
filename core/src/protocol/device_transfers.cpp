#include "protocol/device_transfers.hpp"

#include "pipeline/pipeline.hpp"

namespace heddle::detail {
namespace {

/// A get that is staged reads this much into its request, and then hands that to the pipeline. Pinned memory is then
/// never held up by a peer.
constexpr std::size_t longest_round = std::size_t{512} << 10;

}  // namespace

Request* DeviceTransfers::begin_piece(Request& batch, const Piece& piece, bool writes) noexcept {
  const bool has_provider = link_.info.one_sided;
  if (!completions().devices->holds({piece.data, piece.length}) && !(has_provider && piece.is_served_by_messages))
    return transfers_.begin_piece(batch, piece, writes);
  Request* child = backlog_.begin_piece(batch, *this, piece);
  if (child)
    child->emplace<State>() = {{piece.address, piece.key}, writes, !has_provider || piece.is_served_by_messages, 0};
  return child;
}

/// Throws `Error`, or if memory runs out.
DeviceTransfers::Step DeviceTransfers::choose_way(Request& transfer) {
  const State& state = transfer.get<State>();
  Buffer& buffer = transfer.buffer;
  completions().devices->bind(transfer);
  if (!state.is_served_by_messages && card_reaches(transfer, state.writes ? 0 : HEDDLE_ACCESS_LOCAL_WRITE))
    return in_place;
  if (needs_card(buffer)) throw Error(why_no_card(transfer, "the peer's worker serves this region"));
  if (state.is_served_by_messages) return by_messages;
  if (!state.writes) transfer.header.resize(std::min(buffer.length, longest_round));
  return through_staging;
}

Posting DeviceTransfers::post(Request& transfer) noexcept {
  if (end_if_revoked(transfer)) return Posting::posted;
  try {
    if (transfer.step == beginning) transfer.step = choose_way(transfer);
  } catch (...) {
    cut_short(transfer, current_failure());
    return Posting::posted;
  }
  return transfer.get<State>().writes ? put(transfer) : get(transfer);
}

Posting DeviceTransfers::put(Request& put) noexcept {
  Buffer& buffer = put.buffer;
  const Remote remote = put.get<State>().remote;
  Posting result = Posting::retry;
  if (put.step == in_place) {
    result = post_in_place(link_, put, remote, true);
  } else if (put.step == through_staging) {
    const Bytes ready = buffer.pipeline->read(put);
    if (!ready.empty()) result = post_through_staging(link_, put, remote, true, writable_view(ready));
  } else {
    if (!check_once(put, buffer.length, false, "put")) return Posting::posted;
    const std::uint64_t target = remote.address + buffer.offset;
    const std::optional<Body> body = next_body(put, link_.info.fragment_size - sizeof target, bytes_of(target));
    if (body) result = link_.stream.send(wire::Kind::put, remote.key, *body, &put);
    if (result != Posting::posted) return result;
    put.started = true;
    buffer.offset += body->size() - sizeof target;
    if (buffer.left() == 0) backlog_.ordering.note_landed(put);
  }
  if (result == Posting::posted) buffer.left() == 0 ? backlog_.drain(put) : backlog_.note_headway(put);
  return result;
}

Posting DeviceTransfers::get(Request& get) noexcept {
  Buffer& buffer = get.buffer;
  const State& state = get.get<State>();
  if (get.step == by_messages) return transfers_.take_over_get(get, state.remote);
  if (get.step == in_place) {
    const Posting result = post_in_place(link_, get, state.remote, false);
    if (buffer.left() == 0) backlog_.drain(get);
    return result;
  }
  const MutableBytes round = MutableBytes(get.header).first(std::min(longest_round, buffer.length - state.stored));
  const Posting result =
      post_through_staging(link_, get, state.remote, false, round.subspan(buffer.offset - state.stored));
  if (buffer.offset - state.stored == round.size()) park(get, awaiting_reads);
  return result;
}

void DeviceTransfers::on_work_done(Request& get) noexcept {
  if (get.step != awaiting_reads) return;
  Buffer& buffer = get.buffer;
  const std::size_t start = std::exchange(get.get<State>().stored, buffer.offset);
  buffer.pipeline->store(get, start, Bytes(get.header).first(buffer.offset - start));
  if (buffer.left() == 0) return backlog_.drain(get);
  get.step = through_staging;
  // Or every later get would begin, and take room for a round, before this one went on.
  link_.outbox.enqueue_first(get, Outbox::transfers);
  link_.outbox.schedule();
}

}  // namespace heddle::detail
