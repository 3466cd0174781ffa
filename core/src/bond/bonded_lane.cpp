#include "bond/bonded_lane.hpp"

#include <algorithm>
#include <array>

namespace heddle::detail {

bool BondedLane::post_copy(heddle_header header, Bytes body) {
  const std::size_t length = sizeof header + body.size();
  if (length <= rail.capabilities().max_inject)
    return calls().inject(connection, header, body.data(), body.size(), 0) == HEDDLE_OK;
  const bool is_staged = length <= rail.max_staged();
  std::vector<std::byte> own(is_staged ? 0 : HEDDLE_SEND_HEADROOM + length);
  Slice& slice = worker_.slices.take();
  slice.kind = Slice::Kind::message;
  slice.staged = is_staged ? rail.staging().take(staged_count_) : nullptr;
  if (is_staged && !slice.staged) {
    worker_.slices.give_back(slice);
    return false;
  }
  if (!is_staged) slice.copy = std::move(own);
  staged_count_ += is_staged ? 1 : 0;
  const heddle_work work{.data = is_staged ? slice.staged->data : slice.copy.data() + HEDDLE_SEND_HEADROOM,
                         .length = length,
                         .registration = is_staged ? slice.staged->registration : nullptr,
                         .context = static_cast<Work*>(&slice)};
  Body(body, bytes_of(header)).copy_to(static_cast<std::byte*>(work.data));
  if (calls().send(connection, &work) == HEDDLE_OK) return true;
  take_back(slice);
  return false;
}

void BondedLane::take_back(Slice& copy) noexcept {
  if (Staged* const buffer = std::exchange(copy.staged, nullptr)) {
    rail.staging().give_back(*buffer);
    --staged_count_;
  } else {
    copy.copy = std::vector<std::byte>();
  }
  worker_.slices.give_back(copy);
}

bool BondedLane::try_note(wire::NoteKind kind, std::uint64_t received, Bytes body) {
  const heddle_header header{wire::note_word(kind), received};
  if (kind == wire::NoteKind::ping) notes_before_ping_ = unread_notes_;
  if (!rail.can(HEDDLE_CAP_SOCKET)) return post_copy(header, body);
  // These arrive even if the lane is disconnected next, as a session's last words must.
  std::array<std::byte, wire::longest_note> whole;
  Body(body, bytes_of(header)).copy_to(whole.data());
  calls().send_control(connection, whole.data(), sizeof header + body.size());
  return true;
}

bool BondedLane::try_counted(wire::NoteKind kind, std::uint64_t received, Bytes body) {
  if (unread_notes_ == most_unread_notes || !try_note(kind, received, body)) return false;
  ++unread_notes_;
  return true;
}

/// Shared notes have a limit of their own, and may be last words, so they wait only for room.
void BondedLane::queue_note(wire::NoteKind kind, std::uint64_t received, Bytes body) {
  const bool is_shared = kind == wire::NoteKind::shared;
  const auto place =
      is_shared ? std::ranges::find_if(notes_, [&](const Note& note) { return note.kind != kind; }) : notes_.end();
  if (place == notes_.begin() && (is_shared ? try_note(kind, received, body) : try_counted(kind, received, body)))
    return;
  notes_.insert(place, {kind, {body.begin(), body.end()}});
}

bool BondedLane::post_notes(std::uint64_t received) {
  for (; has_notes(); notes_.pop_front()) {
    const auto& [kind, body] = notes_.front();
    if (!(kind == wire::NoteKind::shared ? try_note(kind, received, body) : try_counted(kind, received, body))) break;
  }
  return !has_notes();
}

void BondedLane::disconnect() noexcept {
  state = State::closing;
  calls().disconnect(connection);
  notes_.clear();
  to_announce.clear();
  aliases.clear();
}

}  // namespace heddle::detail
