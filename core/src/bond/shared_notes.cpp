#include "bond/shared_notes.hpp"

namespace heddle::detail {
namespace {

constexpr std::uint64_t notes_between_receipts = 16;
constexpr std::size_t most_unconfirmed = 1024;
constexpr std::size_t most_frames_waiting = 64;

}  // namespace

void SharedNotes::send(wire::Shared head, Bytes frame) {
  const heddle_header header{wire::note_word(wire::NoteKind::shared), lanes_.received};
  const std::size_t size = sizeof header + sizeof head + frame.size();
  if (size > wire::longest_note) return lanes_.fail(HEDDLE_CAUSE_LIMIT, "a control frame is too long for a lane");
  if (unconfirmed_.size() == most_unconfirmed) return lanes_.reject("it confirms none of our notes on the lanes");
  std::vector<std::byte>& note = unconfirmed_.emplace_back(size);
  head.number = sent_++;
  head.received = told_received_ = received_;
  std::memcpy(note.data(), &header, sizeof header);
  Body(frame, bytes_of(head)).copy_to(note.data() + sizeof header);
  if (lanes_.watcher) lanes_.watcher->send_note(note);
  if (!is_spread_) return lanes_.watcher && lanes_.watcher->has_socket() && !lanes_.has_suspect() ? void() : spread();
  for (BondedLane& lane : lanes_.open())
    lanes_.queue_note(lane, wire::NoteKind::shared, Bytes(note).subspan(sizeof header));
}

void SharedNotes::spread() {
  if (std::exchange(is_spread_, true)) return;
  for (BondedLane& lane : lanes_.open()) on_opened(lane);
}

void SharedNotes::on_opened(BondedLane& lane) {
  if (!is_spread_) return;
  for (const Bytes note : unconfirmed_)
    lanes_.queue_note(lane, wire::NoteKind::shared, note.subspan(wire::header_size));
}

std::optional<wire::Shared> SharedNotes::on_note(Bytes body) {
  const std::optional<wire::Shared> head = wire::read<wire::Shared>(body);
  if (!head || head->number > received_ || head->received > sent_ || frames_.size() == most_frames_waiting) {
    lanes_.reject("a note on the lanes is cut short or out of turn");
    return std::nullopt;
  }
  if (head->number != received_) return std::nullopt;
  ++received_;
  while (sent_ - unconfirmed_.size() < head->received) unconfirmed_.pop_front();
  if (received_ - told_received_ >= notes_between_receipts) tell(wire::Shared::receipt, 0);
  if (head->kind != wire::Shared::frame) return head;
  frames_.push_back({head->position, {body.begin() + sizeof *head, body.end()}});
  deliver_frames();
  return std::nullopt;
}

/// A frame about a lane may pass one that waits for messages, since those may be waiting for that lane.
void SharedNotes::deliver_frames(bool are_last_words) {
  if (!lanes_.watcher) return;
  for (auto next = frames_.begin(); next != frames_.end();) {
    const bool is_due = are_last_words || next->position <= lanes_.received;
    if (is_due) lanes_.report_copy(HEDDLE_EVENT_CONTROL, std::move(next->bytes));
    next = is_due ? frames_.erase(next) : std::next(next);
  }
}

}  // namespace heddle::detail
