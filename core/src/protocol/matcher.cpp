#include "protocol/matcher.hpp"

#include "protocol/fast_path.hpp"
#include "worker/engine.hpp"

namespace heddle::detail {
namespace {

bool is_exact(Match match) noexcept { return match.mask == ~Tag{0}; }

/// The first of `masked` that selects the tag, if it is older than `rival`, which may be null.
Request* older_match(RequestQueue& masked, Tag tag, Request* rival) noexcept {
  for (Request& receive : masked) {
    if (rival && rival->order < receive.order) break;
    if (selects(receive.match, tag)) return &receive;
  }
  return rival;
}

}  // namespace

std::size_t note_match(Request& receive, Received message) noexcept {
  receive.received = message;
  if (message.length <= receive.length) [[likely]]
    return message.length;
  receive.status = failure(Code::truncated, "a message of {} bytes with tag {:#x} does not fit the buffer of {} bytes",
                           message.length, message.tag, receive.length);
  return receive.length;
}

void deliver(Request& receive, EndpointId sender, Tag tag, Bytes data) noexcept {
  receive.fill(data.first(note_match(receive, {tag, data.size(), sender})));
  receive.engine->end(receive);
}

void deliver_lost(Request& receive, Received message) noexcept {
  receive.received = message;
  receive.engine->end(receive,
                      failure(Code::peer_lost, "a message of {} bytes was lost with its connection", message.length));
}

Matcher::Matcher(Engine& engine) : engine_(engine) {}

Matcher::~Matcher() = default;

/// In a flood the message comes first, and is the oldest that waits.
[[gnu::flatten]] Ticket Matcher::receive(Match match, MutableBytes buffer, Channel* source) noexcept {
  Unexpected* const message = fresh_messages_.front();
  if (!message || !arrivals_.empty() || !message->is_for(match, source) || message->is_offer ||
      message->size > buffer.size() || !engine_.requests().has_spare()) [[unlikely]] {
    return receive_out_of_turn(match, buffer, source);
  }
  Request& request = engine_.requests().take_spare();
  request.received = {message->tag, message->size, message->sender};
  request.mark_spotless();
  wire::copy(buffer.data(), message->body());
  release(fresh_messages_.pop());
  return {&request, engine_.home()};
}

Ticket Matcher::receive_out_of_turn(Match match, MutableBytes buffer, Channel* source) noexcept {
  Request* request = engine_.take_request();
  if (!request) return engine_.ticket(nullptr);
  request->enter(Step::unmatched);
  request->hold(buffer);
  if (must_wait(*request, match, source)) {
    line_up(*request, match, buffer, source);
    if (!full_budgets_.empty()) report_full_budgets(source);
  }
  is_clear_ = !fresh_messages_.front() && arrivals_.empty() && full_budgets_.empty() && !engine_.has_drained();
  return engine_.ticket(request);
}

Ticket Matcher::receive(Match match, const Payload& buffers, Channel* source,
                        std::chrono::nanoseconds timeout) noexcept {
  if (!buffers.is_list() && timeout == no_timeout) return post_receive(engine_, match, buffers.whole, source);
  Request* request = engine_.begin(Step::waiting);
  if (request && engine_.load(*request, buffers)) {
    request->step = Step::unmatched;
    engine_.set_timeout(*request, timeout);
    post(*request, match, source);
  }
  return engine_.ticket(request);
}

Ticket Matcher::probe(Match match, Channel* source, std::chrono::nanoseconds timeout) noexcept {
  Request* request = engine_.begin(Step::unmatched);
  if (request) {
    request->is_probe = true;
    post(*request, match, source);
  }
  return engine_.with_timeout(engine_.ticket(request), timeout);
}

/// False if the receive has found its message, or has ended.
bool Matcher::must_wait(Request& receive, Match match, Channel* source) noexcept {
  receive.expect_message();
  if (Unexpected* message = find_unexpected(match, source)) {
    engine_.disturb();
    consume(receive, *message);
  } else if (source && source->is_stopped()) {
    engine_.end(receive, source->cause());
  } else if (engine_.has_drained()) {
    engine_.end(receive, engine_.refusal());
  } else {
    return true;
  }
  return false;
}

/// For a receive that the fast path could not end: a probe, or one with a list or a deadline.
void Matcher::post(Request& receive, Match match, Channel* source) noexcept {
  if (!must_wait(receive, match, source)) return;
  receive.match = match;
  receive.channel = source;
  file_receives();
  file(receive);
  if (!full_budgets_.empty()) report_full_budgets(source);
}

/// Fills in what `line_up` left out.
Request& Matcher::take_fresh_receive() noexcept {
  Request& receive = fresh_receives_.pop();
  receive.hold({receive.data, receive.length});
  receive.expect_message();
  return receive;
}

void Matcher::file(Request& receive) noexcept {
  Channel* const source = receive.channel;
  receive.source = source ? source->id() : 0;
  receive.order = next_order_++;
  ++filed_;
  ++(source ? source->matching().receives : from_anyone_);
  if (source) source->adopt_receive(receive);
  if (is_exact(receive.match)) {
    (source ? exact_from_one_ : exact_from_anyone_).add(receive);
  } else {
    (source ? source->matching().masked : masked_).push_back(receive);
  }
}

void Matcher::file(Unexpected& message) noexcept {
  by_tag_.add(message);
  by_source_tag_.add(message);
  arrivals_.push_back(message);
  message.channel->matching().arrivals.push_back(message);
}

void Matcher::file_receives() noexcept {
  while (fresh_receives_.front()) file(take_fresh_receive());
}

void Matcher::file_messages() noexcept {
  while (fresh_messages_.front()) file(fresh_messages_.pop());
}

void Matcher::unpost(Request& receive) noexcept {
  --filed_;
  --(receive.channel ? receive.channel->matching().receives : from_anyone_);
  if (!is_exact(receive.match)) return leave<InQueue>(receive);
  (receive.channel ? exact_from_one_ : exact_from_anyone_).remove(receive);
}

void Matcher::withdraw(Request& receive, const Status& why) noexcept {
  file_receives();
  unpost(receive);
  engine_.end(receive, why);
}

Request* Matcher::oldest_receive(Channel& channel, Tag tag) noexcept {
  Request* oldest = exact_from_anyone_.oldest({tag, 0});
  Request* named = exact_from_one_.oldest({tag, channel.id()});
  if (!oldest || (named && named->order < oldest->order)) oldest = named;
  return older_match(masked_, tag, older_match(channel.matching().masked, tag, oldest));
}

/// The probes that were posted before it end on the way.
Request* Matcher::take_receive(Channel& channel, Tag tag, std::size_t length) noexcept {
  while (Request* receive = filed_ != 0 ? oldest_receive(channel, tag) : nullptr) {
    unpost(*receive);
    if (!receive->is_probe) [[likely]]
      return receive;
    receive->received = {tag, length, channel.id()};
    engine_.end(*receive);
  }
  while (fresh_receives_.front()) {
    Request& receive = take_fresh_receive();
    if (selects(receive, channel, tag)) return &receive;
    file(receive);
  }
  return nullptr;
}

/// One that is fresh is left first in line.
Matcher::Unexpected* Matcher::find_unexpected(Match match, Channel* source) noexcept {
  if (source && !source->credits().keeps_any()) return nullptr;
  if (Unexpected* filed = find_filed(match, source)) return filed;
  while (fresh_messages_.front() && !fresh_messages_.front()->is_for(match, source)) file(fresh_messages_.pop());
  return fresh_messages_.front();
}

Matcher::Unexpected* Matcher::find_filed(Match match, Channel* source) noexcept {
  if (arrivals_.empty()) return nullptr;
  if (is_exact(match))
    return source ? by_source_tag_.oldest({match.tag, source->id()}) : by_tag_.oldest({match.tag, 0});
  const auto first_in = [&](auto& messages) -> Unexpected* {
    for (Unexpected& message : messages) {
      if (selects(match, message.tag)) return &message;
    }
    return nullptr;
  };
  return source ? first_in(source->matching().arrivals) : first_in(arrivals_);
}

void Matcher::on_eager(Channel& channel, Tag tag, Bytes data) noexcept {
  channel.meter().received.note(data.size());
  const bool any_waits = filed_ != 0 || fresh_receives_.front();
  if (!any_waits || !deliver_to_oldest(channel, tag, data)) keep(channel, tag, data, false);
}

bool Matcher::deliver_to_oldest(Channel& channel, Tag tag, Bytes data) noexcept {
  Request* receive = take_receive(channel, tag, data.size());
  if (!receive) return false;
  channel.credits().owe(wire::cost_of(data.size()));
  deliver(*receive, channel.id(), tag, data);
  return true;
}

void Matcher::on_offer(Channel& channel, Tag tag, Bytes body) noexcept {
  const auto offer = *wire::read<wire::Offer>(body);
  channel.meter().received.note(offer.length);
  while (Request* receive = take_receive(channel, tag, offer.length)) {
    if (!channel.prepare_for_offer(*receive, offer)) continue;
    channel.credits().owe(wire::cost_of(body.size()));
    return channel.accept_offer(*receive, tag, offer);
  }
  keep(channel, tag, body, true);
}

void Matcher::keep(Channel& channel, Tag tag, Bytes body, bool is_offer) noexcept {
  static_assert(sizeof(Unexpected) <= wire::message_overhead);
  void* memory = engine_.store().keep(channel, MessageStore::tagged, sizeof(Unexpected), body);
  if (!memory) return;
  auto* message = ::new (memory) Unexpected;
  message->tag = tag;
  message->sender = channel.id();
  message->channel = &channel;
  message->size = static_cast<std::uint32_t>(body.size());
  message->is_offer = is_offer;
  fresh_messages_.push(*message);
  is_clear_ = false;
  check_budget(channel);
}

void Matcher::check_budget(Channel& channel) noexcept {
  if (channel.credits().budget_is_full() && !channel.has_reported_full_budget()) [[unlikely]]
    on_full_budget(channel);
}

/// A full budget is only back-pressure, until a receive waits for a message that cannot get past it.
void Matcher::on_full_budget(Channel& channel) noexcept {
  if (!is_in<FullBudget>(channel)) full_budgets_.push_back(channel);
  is_clear_ = false;
  file_receives();
  if (from_anyone_ != 0 || channel.matching().receives != 0) report_full_budgets(&channel);
}

/// A receive waits for `source`, or for anyone. Each channel that this visits leaves the list, but for one.
void Matcher::report_full_budgets(Channel* source) noexcept {
  if (source && is_in<FullBudget>(*source)) {
    leave<FullBudget>(*source);
    if (source->credits().budget_is_full()) source->report_full_budget();
  }
  while (!full_budgets_.empty()) {
    Channel& channel = full_budgets_.front();
    const bool is_full = channel.credits().budget_is_full();
    if (is_full && source) return;
    full_budgets_.pop_front();
    if (is_full) channel.report_full_budget();
  }
}

void Matcher::consume(Request& receive, Unexpected& message) noexcept {
  const Received envelope{message.tag, message.is_offer ? message.offer().length : message.size, message.sender};
  if (receive.is_probe) {
    receive.received = envelope;
    return engine_.end(receive);
  }
  if (!message.is_offer) {
    deliver(receive, message.sender, message.tag, message.body());
  } else if (!message.channel) {
    deliver_lost(receive, envelope);
  } else {
    if (!message.channel->prepare_for_offer(receive, message.offer())) return;
    message.channel->accept_offer(receive, message.tag, message.offer());
  }
  discard(message);
}

void Matcher::discard(Unexpected& message) noexcept {
  if (&message == fresh_messages_.front()) return release(fresh_messages_.pop());
  by_tag_.remove(message);
  by_source_tag_.remove(message);
  release(message);
}

void Matcher::release(Unexpected& message) noexcept {
  Channel* const channel = message.channel;
  const std::size_t size = message.size;
  const bool has_work = message.is_offer;
  std::destroy_at(&message);
  engine_.store().release(channel, &message, size);
  if (channel) channel->on_consumed(has_work);
}

void Matcher::move_message(void* from, void* to) noexcept {
  file_messages();  // a `Line` cannot find what points to an item
  auto& message = *static_cast<Unexpected*>(from);
  const Bytes body = message.body();
  Unexpected stand_in = message;
  replace(message, stand_in);
  std::destroy_at(&message);
  auto* moved = ::new (to) Unexpected(stand_in);
  std::memmove(static_cast<void*>(moved + 1), body.data(), body.size());
  replace(stand_in, *moved);
}

void Matcher::replace(Unexpected& message, Unexpected& copy) noexcept {
  by_tag_.replace(message, copy);
  by_source_tag_.replace(message, copy);
  message.Hook<ByAge>::swap_nodes(copy);
  message.Hook<BySourceAge>::swap_nodes(copy);
}

void Matcher::shrink_tables() noexcept {
  by_tag_.shrink();
  by_source_tag_.shrink();
}

void Matcher::forget(Channel& channel) noexcept {
  file_receives();
  file_messages();
  leave<FullBudget>(channel);
  auto& messages = channel.matching().arrivals;
  for (Unexpected& message : messages) message.channel = nullptr;
  // Offers can no longer be taken up. One that a whole message follows stays, to fail the receive that matches it:
  // otherwise the receiver would see a gap in the order and not know.
  while (!messages.empty() && messages.back().is_offer) discard(messages.back());
}

void Matcher::end_receives(const Status& cause) noexcept {
  is_clear_ = false;
  file_receives();
  exact_from_anyone_.drain([&](Request& receive) { withdraw(receive, cause); });
  while (!masked_.empty()) withdraw(masked_.front(), cause);
}

void Matcher::shut_down(const Status& cause) noexcept {
  end_receives(cause);
  file_messages();
  while (!arrivals_.empty()) discard(arrivals_.front());
}

}  // namespace heddle::detail
