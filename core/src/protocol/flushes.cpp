#include "protocol/flushes.hpp"

namespace heddle::detail {

Ticket Flushes::start(std::chrono::nanoseconds timeout) noexcept {
  if (!link_.refusal.ok()) return backlog_.ended(link_.refusal);
  // Flushes have room of their own, since a flush is how a caller with a full backlog waits.
  if (backlog_.size() >= 2 * link_.tuning.backlog) return backlog_.ended(Status(Code::full));
  Request* flush = begin();
  if (flush) completions().set_timeout(*flush, timeout);
  link_.outbox.pump();
  return completions().ticket(flush);
}

void Flushes::start_last() noexcept {
  Request* flush = begin();
  if (!flush) return link_.fail(Status(Code::out_of_resources));
  flush->owner = Owner::core;
  link_.outbox.pump();
}

Request* Flushes::begin() noexcept {
  Request* flush = backlog_.begin(*this);
  if (!flush) return nullptr;
  flush->is_flush = true;
  flush->awaits_earlier = !backlog_.is_oldest(*flush);
  backlog_.ordering.begin_flush(*flush);
  if (!flush->awaits_earlier) link_.outbox.queue(Outbox::transfers).push_back(*flush);
  return flush;
}

Posting Flushes::post(Request& request) noexcept {
  if (!request.is_flush) return confirm_arrival(request);
  if (!backlog_.begin_child(request, *this)) return Posting::wait;
  backlog_.drain(request);
  return Posting::posted;
}

Posting Flushes::confirm_arrival(Request& child) noexcept {
  // A put that travels as a message has arrived only once the peer's core has seen it.
  if (!link_.rail().calls().flush || !link_.info.one_sided || backlog_.ordering.has_unshown_writes()) {
    const Posting result = link_.stream.ask(wire::Kind::flush, child.id, {});
    if (result != Posting::posted) return result;
    link_.stream.note_dispensable();
    backlog_.ordering.note_asked(child);
    park(child, awaiting_answer);
    return result;
  }
  if (!link_.lane.flush(child)) return Posting::retry;
  backlog_.drain(child);
  return Posting::posted;
}

void Flushes::on_flushed(std::uint64_t id) noexcept {
  Request* child = named(id, awaiting_answer);
  if (!child) return link_.reject("it answered a flush that was not sent");
  link_.stream.note_answer();
  backlog_.finish(*child);
}

}  // namespace heddle::detail
