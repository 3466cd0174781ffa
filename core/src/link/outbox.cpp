#include "link/outbox.hpp"

#include <algorithm>

namespace heddle::detail {
namespace {

// How much bulk data goes before the next request has its turn, and before a pump gives way to the poll.
constexpr std::size_t bytes_a_turn = std::size_t{1} << 20;
constexpr std::size_t bytes_a_pump = 4 * bytes_a_turn;
constexpr std::size_t least_bytes_a_post = 4096;
// Bulk data goes first once messages have taken all the room in so many pumps.
constexpr unsigned most_times_passed_over = 4;

Outbox::Queue other_than(Outbox::Queue bulk) noexcept {
  return bulk == Outbox::service ? Outbox::transfers : Outbox::service;
}

Posting post_first(RequestQueue& queue) noexcept {
  return static_cast<Poster*>(queue.front().driver)->post(queue.front());
}

}  // namespace

struct Outbox::Tally {
  bool goes_on(Posting result) noexcept {
    (result == Posting::posted ? posted : result == Posting::wait ? waits : retries) = true;
    return result == Posting::posted;
  }

  bool posted = false;
  bool waits = false;
  bool retries = false;
};

void Outbox::notify(wire::Kind kind, std::uint64_t word) noexcept {
  if (is_stopped_) return;
  has_lost_notice_ |= !notices_.send(stream_, kind, word);
  schedule();
}

/// Returns whether it has posted any.
[[gnu::always_inline]] inline bool Outbox::post_all(Queue which, Tally& tally) noexcept {
  bool has_posted = false;
  while (!is_empty(which) && tally.goes_on(post_first(queues_[which]))) has_posted = true;
  return has_posted;
}

bool Outbox::pump() noexcept {
  Tally tally;
  while (!notices_.empty() && tally.goes_on(notices_.post_next(stream_))) {
  }
  do {
    is_unblocked_ = false;
    post_all(control, tally);
    if (times_passed_over_ >= most_times_passed_over) [[unlikely]]
      pump_bulk(tally);
    const bool has_sent = post_all(sends, tally);
    if (is_empty(service) && is_empty(transfers)) continue;
    if (has_sent && !is_empty(sends) && times_passed_over_ < most_times_passed_over) ++times_passed_over_;
    // Bulk data would take the room that a message is waiting for.
    if (!tally.retries) pump_bulk(tally);
  } while (is_unblocked_);
  if (is_stopped_) return true;
  if (stream_.credits.is_due()) tally.goes_on(stream_.return_credits());
  lane_.ring_doorbell();
  awaits_events_ = tally.waits || is_closing_;
  if (tally.retries) schedule();
  return tally.posted;
}

[[gnu::noinline]] void Outbox::pump_bulk(Tally& tally) noexcept {
  std::array<bool, queue_count> is_stuck{};
  std::array<bool, queue_count> has_posted{};
  const auto can_go = [&](Queue which) { return !is_stuck[which] && !is_empty(which); };
  for (std::size_t bytes = 0; can_go(service) || can_go(transfers);) {
    if (bytes >= bytes_a_pump) return void(tally.retries = true);
    const Queue which = can_go(bulk_turn_) ? bulk_turn_ : other_than(bulk_turn_);
    // If the request ends, it is still not reused before this has looked at it again.
    const Buffer& buffer = queues_[which].front().buffer;
    const std::size_t before = buffer.offset;
    is_stuck[which] = !tally.goes_on(post_first(queues_[which]));
    // On a slow path, a whole turn would keep the others waiting for many round trips.
    if (is_stuck[which] && has_posted[which] && !is_stopped_ && buffer.left() > bytes_a_turn) end_turn(which);
    if (is_stuck[which]) continue;
    const std::size_t share = std::clamp(buffer.offset - before, least_bytes_a_post, bytes_a_turn);
    bytes += share;
    bytes_this_turn_ += share;
    has_posted[which] = true;
    times_passed_over_ = 0;
    if (bytes_this_turn_ < bytes_a_turn) continue;
    end_turn(which);
    has_posted[which] = false;
  }
}

void Outbox::end_turn(Queue which) noexcept {
  bytes_this_turn_ = 0;
  bulk_turn_ = other_than(which);
  RequestQueue& queue = queues_[which];
  if (!queue.empty() && queue.front().buffer.offset != 0) queue.push_back(pop_front(queue));
}

bool Outbox::take_turn() noexcept {
  if (has_lost_notice_) [[unlikely]]
    watcher_->on_failure(Status(Code::out_of_resources));
  const bool posted = pump();
  if (is_closing_ && !is_stopped_) watcher_->on_activity();
  return posted;
}

std::size_t Scheduler::run() noexcept {
  List<Outbox, Outbox> due;
  due.splice(due.end(), due_);
  std::size_t posted = 0;
  while (!due.empty()) posted += pop_front(due).take_turn() ? 1 : 0;
  return posted;
}

}  // namespace heddle::detail
