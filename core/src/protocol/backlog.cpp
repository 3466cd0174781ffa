#include "protocol/backlog.hpp"

#include <algorithm>

namespace heddle::detail {

Status Backlog::admission(bool after_prior) const noexcept {
  if (!link_.refusal.ok()) return link_.refusal;
  if (after_prior) {
    if (Status held_back = ordering.fence.refusal(); !held_back.ok()) return held_back;
  }
  return size() < limit_ ? Status{} : Status(Code::full);
}

Ticket Backlog::refuse_post(Fence::Kind kind, const Status& why) noexcept {
  Fence& fence = ordering.fence;
  const std::uint64_t order = fence.next_order();
  // A full backlog fails no message, since the caller will post again.
  if (kind == Fence::Kind::transfer && why.code() != Code::full && why.code() != Code::prior_failed) {
    ordering.fail_dependents(order, why);
  }
  const Ticket ticket = ended(why);
  if (has_own_close_) return ticket;
  ticket.request->completions ? fence.hold(ticket.request->fence_entry, kind, order, why)
                              : fence.lose(kind, order, why);
  return ticket;
}

Ticket Backlog::writable() noexcept {
  const Status status = admission();
  return status.code() == Code::full ? completions.wait_in(writers_) : ended(status);
}

Request* Backlog::begin_child(Request& parent, Poster& protocol, MutableBytes buffer) noexcept {
  Request* child = completions.begin(&protocol);
  if (!child) {
    link_.fail(Status(Code::out_of_resources));
    return nullptr;
  }
  Completions::adopt(parent, *child);
  child->is_outgoing = child->is_piece = true;
  child->buffer.hold(buffer);
  child->order = parent.order;
  outgoing_.insert(outgoing_.iterator_to(parent), *child);
  link_.outbox.enqueue_first(*child, Outbox::transfers);
  return child;
}

Request* Backlog::begin_answer(Poster& protocol) noexcept {
  Request* answer = completions.begin(&protocol);
  if (!answer) {
    link_.fail(Status(Code::out_of_resources));
    return nullptr;
  }
  answer->owner = Owner::core;
  answers_.push_back(*answer);
  return answer;
}

void Backlog::finish_unqueued(Request& request) noexcept { finish_inline(request); }

[[gnu::noinline]] void Backlog::end_with_fence(Request& request) noexcept {
  ordering.tell_fence(request);
  ordering.note_end(request);
  completions.end_unqueued(request);
}

/// A flush starts when it is the oldest outgoing request.
void Backlog::start_next() noexcept {
  if (link_.is_stopped) return;
  if (!outgoing_.empty() && outgoing_.front().awaits_earlier) {
    outgoing_.front().awaits_earlier = false;
    link_.outbox.enqueue(outgoing_.front(), Outbox::transfers);
  }
  if (size() < limit_) completions.end_all(writers_, {});
}

void Backlog::fail_all() noexcept {
  for (Requests* requests : {&outgoing_, &receives_, &answers_}) {
    // One that ends may take its parent with it, so no iterator is kept.
    Requests failing;
    failing.swap(*requests);
    while (!failing.empty()) {
      requests->splice(requests->end(), failing, failing.begin());
      Request& request = requests->back();
      if (!request.status_is_final) request.status = link_.refusal;
      request.started = true;
      const bool peer_may_read = request.is_lent && request.buffer.lease;
      request.is_lent = peer_may_read;
      if (!peer_may_read && !request.awaits_earlier) drain(request);
    }
  }
  end_failed_flushes();
  refuse_writers();
}

void Backlog::end_failed_flushes() noexcept {
  while (!outgoing_.empty() && outgoing_.front().awaits_earlier) finish(outgoing_.front());
}

bool Backlog::has_lent() const noexcept {
  return std::any_of(outgoing_.begin(), outgoing_.end(), [](const Request& each) { return each.is_lent; });
}

bool Backlog::has_copies() const noexcept {
  const auto waits = [](const Request& each) { return each.copies != 0 || each.has_ended_copies; };
  return std::ranges::any_of(std::array{&outgoing_, &receives_, &answers_},
                             [&](const Requests* all) { return std::any_of(all->begin(), all->end(), waits); });
}

void Backlog::reclaim_lent() noexcept {
  for (auto next = outgoing_.begin(); next != outgoing_.end();) {
    Request& request = *next++;
    if (!request.is_lent) continue;
    request.is_lent = false;
    drain(request);
  }
  end_failed_flushes();
}

void Backlog::drop_in_flight() noexcept {
  for (Requests* requests : {&outgoing_, &receives_, &answers_}) {
    while (!requests->empty()) finish(requests->front());
  }
}

}  // namespace heddle::detail
