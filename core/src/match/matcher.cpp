#include "match/matcher.hpp"

namespace heddle::detail {
namespace {

MessageStore::Credit credit_for(bool is_offer) noexcept {
  return is_offer ? MessageStore::Credit::offer : MessageStore::Credit::bytes;
}

}  // namespace

[[gnu::always_inline]] inline void Matcher::discard(Unexpected& message) noexcept {
  Link* const link = message.source ? &message.source->link : nullptr;
  if (link && message.is_offer) message.source->unexpected_offers.forget(message);
  unexpected_.remove(message);
  store_.release(link, &message, message.size, credit_for(message.is_offer));
  if (link) link->note_consumed();
}

[[gnu::always_inline]] inline void Matcher::fill(Request& receive, Unexpected& message) noexcept {
  if (message.is_offer) return take_offer(receive, message);
  deliver(completions_, receive, {message.tag, message.size, message.sender, message.immediate}, message.body().data());
  discard(message);
}

[[gnu::always_inline]] inline void Matcher::take(Request& receive, Unexpected& message) noexcept {
  if (receive.looks_first) [[unlikely]]
    return look_at(receive, message);
  fill(receive, message);
}

[[gnu::noinline]] void Matcher::look_at(Request& request, Unexpected& message) noexcept {
  if (!needs_card(request.buffer)) return take_probed(request, message);
  message.is_offer || message.size == 0 ? fill(request, message) : refuse_whole_message(request, message.size);
}

void Matcher::take_probed(Request& probe, Unexpected& message) noexcept {
  if (!probe.is_claim) {
    probe.set_result(message.summary());
    return completions_.succeed(probe);
  }
  MessageStore::pin(&message);
  if (!claimer_.claim(probe, message)) return;
  if (message.source) message.source->unexpected_offers.forget(message);
  unexpected_.remove(message);
  store_.deallocate(&message);
}

void Matcher::take_offer(Request& receive, Unexpected& message) noexcept {
  Source* const source = message.source;
  if (!source) {
    deliver_lost(receive, message.summary());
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
    must_look_ = !unexpected_.empty();
  }
  return ticket;
}

[[gnu::always_inline]] inline Ticket Matcher::post(Match match, MutableBytes buffer, Source* source,
                                                   std::chrono::nanoseconds timeout) noexcept {
  if (!completions_.pool.has_spare_for_host()) [[unlikely]]
    return post_unusual(match, buffer, source, timeout);
  Request& receive = completions_.pool.take_spare();
  receive.start(nullptr);
  receive.buffer.hold(buffer);
  return post(receive, match, source, timeout);
}

/// The pool has to grow, or the buffer may be device memory.
[[gnu::noinline]] Ticket Matcher::post_unusual(Match match, MutableBytes buffer, Source* source,
                                               std::chrono::nanoseconds timeout) noexcept {
  if (may_have_device_memory() && completions_.devices->holds(buffer))
    return receive(match, Scatter({&buffer, 1}), source, timeout);
  Request* receive = completions_.pool.take();
  if (!receive) return completions_.ticket(nullptr);
  receive->start(nullptr);
  receive->buffer.hold(buffer);
  return post(*receive, match, source, timeout);
}

Status Matcher::load(Request& receive, const Payload& buffers) noexcept {
  Status status = Completions::load(receive, buffers);
  receive.looks_first = needs_card(receive.buffer);
  return status;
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
  receive->status = load(*receive, buffers);
  if (receive->status.ok()) return post(*receive, match, source, timeout);
  completions_.end(*receive);
  return completions_.ticket(receive);
}

Ticket Matcher::probe(Match match, Source* source, std::chrono::nanoseconds timeout, bool claims) noexcept {
  Request* probe = completions_.begin(nullptr);
  if (!probe) return completions_.ticket(nullptr);
  probe->looks_first = probe->is_unusual = true;
  probe->is_claim = claims;
  return post(*probe, match, source, timeout);
}

void Matcher::withdraw(Request& receive, const Status& why) noexcept {
  ReceiveQueue::remove(receive);
  completions_.end(receive, why);
}

[[gnu::always_inline]] inline Unexpected* Matcher::keep(Source& source, Tag tag, Bytes body, std::uint32_t immediate,
                                                        bool is_offer) noexcept {
  static_assert(sizeof(Unexpected) + UnexpectedQueue::most_indexes * (sizeof(IndexEntry) + 2 * sizeof(void*)) <
                3 * wire::message_overhead);
  void* memory = store_.keep(source.link, MessageStore::tagged, sizeof(Unexpected), body, credit_for(is_offer));
  if (!memory) [[unlikely]]
    return nullptr;
  auto& message = *::new (memory) Unexpected;
  message.tag = tag;
  message.sender = source.link.id;
  message.source = &source;
  message.size = static_cast<std::uint32_t>(body.size());
  message.immediate = immediate;
  message.is_offer = is_offer;
  message.is_indexed = false;
  unexpected_.push(message, source.unexpected);
  must_look_ = true;
  return &message;
}

[[gnu::noinline]] void Matcher::keep_and_claim(Request& claim, Source& source, Tag tag, Bytes body,
                                               std::uint32_t immediate, bool is_offer) noexcept {
  Unexpected* const message = keep(source, tag, body, immediate, is_offer);
  message ? take_probed(claim, *message) : completions_.end(claim, source.link.refusal);
  source.link.note_arrival();
}

[[gnu::flatten]] Request* Matcher::oldest_receive(Source& source, Tag tag) noexcept {
  Request* const any = from_anyone_.find(tag);
  return source.receives.empty() ? any : ReceiveQueue::older_of(any, source.receives.find(tag));
}

/// Takes the oldest receive or claim for a message out of its queue, or returns null. The probes before it end on the
/// way.
Request* Matcher::take_receive(Source& source, Tag tag, std::size_t length, std::uint32_t immediate,
                               bool is_offer) noexcept {
  while (true) {
    Request* const oldest = oldest_receive(source, tag);
    if (oldest) ReceiveQueue::remove(*oldest);
    if (!oldest || !oldest->looks_first || oldest->is_claim) return oldest;
    if (needs_card(oldest->buffer)) {
      if (is_offer || length == 0) return oldest;
      refuse_whole_message(*oldest, length);
      continue;
    }
    oldest->set_result({tag, length, source.link.id, immediate});
    completions_.succeed(*oldest);
  }
}

void Matcher::deliver_or_keep(Source& source, Tag tag, Bytes data, std::uint32_t immediate) noexcept {
  Request* const receive = take_receive(source, tag, data.size(), immediate, false);
  if (!receive) return keep_eager(source, tag, data, immediate);
  if (receive->is_claim) return keep_and_claim(*receive, source, tag, data, immediate, false);
  Link& link = source.link;
  link.credits().owe(wire::cost_of(data.size()));
  link.note_arrival();
  deliver(completions_, *receive, {tag, data.size(), link.id, immediate}, data.data());
}

[[gnu::noinline]] void Matcher::keep_eager(Source& source, Tag tag, Bytes data, std::uint32_t immediate) noexcept {
  keep(source, tag, data, immediate, false);
  source.link.note_arrival();
}

void Matcher::copy_and_schedule(std::byte* to, Bytes data, Link& link) noexcept {
  copy(to, data);
  link.schedule_if_due();
}

[[gnu::flatten]] void Matcher::on_offer(Source& source, Tag tag, const wire::Offer& offer) noexcept {
  source.link.meter.received.note(offer.length);
  while (Request* receive = take_receive(source, tag, offer.length, offer.immediate, true)) {
    if (receive->is_claim) [[unlikely]]
      return keep_and_claim(*receive, source, tag, bytes_of(offer), offer.immediate, true);
    if (source.offers.prepare(*receive, offer)) return source.offers.accept(*receive, tag, offer);
  }
  if (keep(source, tag, bytes_of(offer), offer.immediate, true) && source.link.credits().offers_are_full())
    report_stall(source);
}

bool Matcher::drop_offer(Source& source, std::uint64_t send) {
  Unexpected* const message = source.unexpected_offers.find(source.unexpected, send);
  if (message) discard(*message);
  return message != nullptr;
}

void Matcher::report_stall(Source& source) noexcept {
  if (std::exchange(source.has_reported_stall, true)) return;
  log_.write(LogLevel::warning,
             "{} messages from {} wait with their sender for a receive, so it can send no more. Receive them, or "
             "raise protocol.offers",
             source.link.terms.offers, source.link.info.peer_address);
}

void Matcher::expect(Expectation& peer) {
  if (!refusal_.ok()) throw Error(refusal_);
  if (peer.name.empty() || !expected_.emplace(peer.name, &peer).second)
    raise(Code::invalid_argument, "cannot expect a peer whose name is empty, or expected already");
}

Ticket Matcher::receive_later(Match match, const Payload& buffers, Expectation& peer) noexcept {
  Request* receive = completions_.begin(nullptr);
  if (!receive) return completions_.ticket(nullptr);
  receive->status = peer.refusal.ok() ? load(*receive, buffers) : peer.refusal;
  if (receive->status.ok()) {
    receive->driver = this;
    receive->order = next_order_++;
    peer.receives.push(*receive, match);
  } else {
    completions_.end(*receive);
  }
  return completions_.ticket(receive);
}

void Matcher::on_connected(std::string_view name, Source& source, const Endpoint& endpoint) noexcept {
  const auto found = expected_.extract(name);
  if (!found) return;
  Expectation& peer = *found.mapped();
  peer.endpoint = endpoint;
  while (!peer.receives.empty()) {
    Request& receive = peer.receives.oldest();
    const PostedReceive posted = receive.get<PostedReceive>();
    ReceiveQueue::remove(receive);
    source.link.is_stopped ? completions_.end(receive, source.link.refusal)
                           : source.receives.push(receive, {posted.tag, posted.mask});
  }
}

void Matcher::give_up(Expectation& peer, const Status& why) noexcept {
  if (peer.endpoint || !peer.refusal.ok()) return;
  peer.refusal = why;
  expected_.erase(peer.name);
  while (!peer.receives.empty()) withdraw(peer.receives.oldest(), why);
}

void Matcher::forget(Source& source) noexcept {
  source.unexpected_offers.clear();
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
  while (!expected_.empty()) give_up(*expected_.begin()->second, cause);
}

void Matcher::drop_messages() noexcept {
  while (!unexpected_.empty()) discard(unexpected_.oldest());
  unexpected_.shrink();
}

}  // namespace heddle::detail
