#include "match/matcher.hpp"

namespace heddle::detail {

[[gnu::always_inline]] inline void Matcher::discard(Unexpected& message) noexcept {
  Link* const link = message.source ? &message.source->link : nullptr;
  unexpected_.remove(message);
  store_.release(link, &message, message.size);
  if (link) link->note_consumed();
}

[[gnu::always_inline]] inline void Matcher::take(Request& receive, Unexpected& message) noexcept {
  if (receive.is_probe) [[unlikely]] {
    receive.set_result({message.tag, message.is_offer ? message.offer().length : message.size, message.sender});
    return completions_.succeed(receive);
  }
  if (message.is_offer) return take_offer(receive, message);
  deliver(completions_, receive, message.sender, message.tag, message.body());
  discard(message);
}

void Matcher::take_offer(Request& receive, Unexpected& message) noexcept {
  Source* const source = message.source;
  if (!source) {
    deliver_lost(receive, {message.tag, message.offer().length, message.sender});
    return discard(message);
  }
  if (!source->offers.prepare(receive, message.offer())) return;
  source->offers.accept(receive, message.tag, message.offer());
  discard(message);
  completions_.request_turn();
}

/// The receive has no driver yet.
[[gnu::always_inline]] inline Ticket Matcher::post(Request& receive, Match match, Source* source,
                                                   std::chrono::nanoseconds timeout) noexcept {
  const Ticket ticket{&receive, completions_.home()};
  if (Unexpected* message = unexpected_.find(match, source ? &source->unexpected : nullptr)) {
    if (message->is_offer) completions_.set_timeout(receive, timeout);
    take(receive, *message);
  } else if (source && source->link.is_stopped) [[unlikely]] {
    completions_.end(receive, source->link.refusal);
  } else if (!refusal_.ok()) [[unlikely]] {
    completions_.end(receive, refusal_);
  } else {
    receive.driver = this;
    enqueue(receive, match, source);
    completions_.set_timeout(receive, timeout);
    if (!full_budgets_.empty()) [[unlikely]]
      report_full_budgets(source);
    must_look_ = !unexpected_.empty() || !full_budgets_.empty();
  }
  return ticket;
}

[[gnu::always_inline]] inline Ticket Matcher::post(Match match, MutableBytes buffer, Source* source,
                                                   std::chrono::nanoseconds timeout) noexcept {
  Request* receive = completions_.pool.take();
  if (!receive) [[unlikely]]
    return completions_.ticket(nullptr);
  receive->start(nullptr);
  receive->buffer.hold(buffer);
  return post(*receive, match, source, timeout);
}

Ticket Matcher::receive_or_take(Match match, MutableBytes buffer, Source* source) noexcept {
  return post(match, buffer, source, no_timeout);
}

Ticket Matcher::receive_or_take(Match match, MutableBytes buffer, Source* source,
                                std::chrono::nanoseconds timeout) noexcept {
  return post(match, buffer, source, timeout);
}

Ticket Matcher::receive(Match match, Scatter buffers, Source* source, std::chrono::nanoseconds timeout) noexcept {
  Request* receive = completions_.begin(nullptr);
  if (!receive) return completions_.ticket(nullptr);
  receive->status = Completions::load(*receive, buffers);
  if (receive->status.ok()) return post(*receive, match, source, timeout);
  completions_.end(*receive);
  return completions_.ticket(receive);
}

Ticket Matcher::probe(Match match, Source* source, std::chrono::nanoseconds timeout) noexcept {
  Request* probe = completions_.begin(nullptr);
  if (!probe) return completions_.ticket(nullptr);
  probe->is_probe = probe->is_unusual = true;
  return post(*probe, match, source, timeout);
}

void Matcher::withdraw(Request& receive, const Status& why) noexcept {
  ReceiveQueue::remove(receive);
  completions_.end(receive, why);
}

[[gnu::always_inline]] inline void Matcher::keep(Source& source, Tag tag, Bytes body, bool is_offer) noexcept {
  static_assert(sizeof(Unexpected) + UnexpectedQueue::most_indexes * (sizeof(IndexEntry) + 2 * sizeof(void*)) <
                3 * wire::message_overhead);
  void* memory = store_.keep(source.link, MessageStore::tagged, sizeof(Unexpected), body);
  if (!memory) [[unlikely]]
    return;
  auto& message = *::new (memory) Unexpected;
  message.tag = tag;
  message.sender = source.link.id;
  message.source = &source;
  message.size = static_cast<std::uint32_t>(body.size());
  message.is_offer = is_offer;
  unexpected_.push(message, source.unexpected);
  must_look_ = true;
  check_budget(source);
}

[[gnu::flatten]] Request* Matcher::oldest_receive(Source& source, Tag tag) noexcept {
  Request* const any = from_anyone_.find(tag);
  return source.receives.empty() ? any : ReceiveQueue::older_of(any, source.receives.find(tag));
}

/// Takes the oldest receive for a message out of its queue, or returns null. The probes before it end on the way.
Request* Matcher::take_receive(Source& source, Tag tag, std::size_t length) noexcept {
  while (true) {
    Request* const oldest = oldest_receive(source, tag);
    if (oldest) ReceiveQueue::remove(*oldest);
    if (!oldest || !oldest->is_probe) return oldest;
    oldest->set_result({tag, length, source.link.id});
    completions_.succeed(*oldest);
  }
}

void Matcher::deliver_or_keep(Source& source, Tag tag, Bytes data) noexcept {
  Request* const receive = take_receive(source, tag, data.size());
  if (!receive) return keep_eager(source, tag, data);
  Link& link = source.link;
  link.credits().owe(wire::cost_of(data.size()));
  link.note_arrival();
  deliver(completions_, *receive, link.id, tag, data);
}

[[gnu::noinline]] void Matcher::keep_eager(Source& source, Tag tag, Bytes data) noexcept {
  keep(source, tag, data, false);
  source.link.note_arrival();
}

void Matcher::copy_and_schedule(std::byte* to, Bytes data, Link& link) noexcept {
  copy(to, data);
  link.schedule_if_due();
}

[[gnu::flatten]] void Matcher::on_offer(Source& source, Tag tag, const wire::Offer& offer) noexcept {
  source.link.meter.received.note(offer.length);
  while (Request* receive = take_receive(source, tag, offer.length)) {
    if (!source.offers.prepare(*receive, offer)) continue;
    source.link.credits().owe(wire::cost_of(sizeof offer));
    return source.offers.accept(*receive, tag, offer);
  }
  keep(source, tag, bytes_of(offer), true);
}

/// A full budget is only back-pressure, until a receive waits for a message that cannot get past it.
void Matcher::on_full_budget(Source& source) noexcept {
  if (!is_in<Source>(source)) full_budgets_.push_back(source);
  must_look_ = true;
  if (!from_anyone_.empty() || !source.receives.empty()) report_full_budgets(&source);
}

/// A receive waits for `source`. Each peer that this visits leaves the list, but for one.
void Matcher::report_full_budgets(Source* source) noexcept {
  if (source && is_in<Source>(*source)) report_full_budget(*source);
  while (!full_budgets_.empty() && !(source && full_budgets_.front().link.credits().budget_is_full())) {
    report_full_budget(full_budgets_.front());
  }
}

void Matcher::report_full_budget(Source& source) noexcept {
  leave<Source>(source);
  if (!source.link.credits().budget_is_full()) return;
  source.has_reported_full_budget = true;
  log_.write(LogLevel::warning,
             "messages from {} that no receive matches fill their budget of {}, so it can send no more. "
             "Receive them, or raise protocol.unexpected_budget",
             source.link.info.peer_address, size_text(source.link.terms.budget));
}

void Matcher::forget(Source& source) noexcept {
  leave<Source>(source);
  auto& messages = source.unexpected;
  for (Unexpected& message : messages) message.source = nullptr;
  // Offers can no longer be taken up. One that a whole message follows stays, to fail the receive that matches it:
  // otherwise the receiver would see a gap in the order and not know.
  while (!messages.empty() && messages.back().is_offer) discard(messages.back());
  while (!source.receives.empty()) withdraw(source.receives.oldest(), source.link.refusal);
}

void Matcher::close(const Status& cause) noexcept {
  if (refusal_.ok()) refusal_ = cause;
  must_look_ = true;
  while (!from_anyone_.empty()) withdraw(from_anyone_.oldest(), cause);
}

void Matcher::drop_messages() noexcept {
  while (!unexpected_.empty()) discard(unexpected_.oldest());
  unexpected_.shrink();
}

}  // namespace heddle::detail
