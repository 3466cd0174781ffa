#include "link/outbox.hpp"

namespace heddle::detail {

bool Outbox::pump() noexcept {
  bool posted = false;
  bool waits = false;
  bool retries = false;
  const auto goes_on = [&](Posting result) {
    (result == Posting::posted ? posted : result == Posting::wait ? waits : retries) = true;
    return result == Posting::posted;
  };
  do {
    is_unblocked_ = false;
    for (RequestQueue& queue : queues_) {
      while (!queue.empty() && goes_on(static_cast<Poster*>(queue.front().driver)->post(queue.front()))) {
      }
    }
  } while (is_unblocked_);
  if (is_stopped_) return true;
  if (stream_.credits.is_due()) goes_on(stream_.return_credits());
  lane_.ring_doorbell();
  awaits_events_ = waits || closer_;
  if (retries) schedule();
  return posted;
}

bool Outbox::take_turn() noexcept {
  const bool posted = pump();
  if (closer_ && !is_stopped_) closer_->on_activity();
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
