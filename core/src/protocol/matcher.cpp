#include "protocol/matcher.hpp"

#include "protocol/channel.hpp"
#include "worker/engine.hpp"

namespace heddle::detail {
namespace {

// Larger messages are rare enough to come straight from the heap.
constexpr std::size_t largest_pooled_message = std::size_t{128} * 1024;

bool is_exact(Match match) noexcept { return match.mask == ~Tag{0}; }
bool selects(Match match, Tag tag) noexcept { return ((tag ^ match.tag) & match.mask) == 0; }

std::size_t cost_of(Bytes body, bool is_offer) noexcept {
  return wire::message_overhead + (is_offer ? 0 : body.size());
}

}  // namespace

std::size_t note_match(Request& receive, EndpointId sender, Tag tag, std::size_t length) noexcept {
  receive.received = {tag, length, sender};
  if (length <= receive.length) [[likely]]
    return length;
  receive.status = failure(Code::truncated, "a message of {} bytes with tag {:#x} does not fit the buffer of {} bytes",
                           length, tag, receive.length);
  return receive.length;
}

Matcher::~Matcher() = default;

Matcher::Matcher(Engine& engine)
    : engine_(engine), storage_({.max_blocks_per_chunk = 64, .largest_required_pool_block = largest_pooled_message}) {}

Ticket Matcher::receive(Match match, MutableBytes buffer, Channel* source) noexcept {
  Request* request = engine_.begin(Step::unmatched, buffer);
  if (!request) [[unlikely]]
    return engine_.ticket(nullptr);
  request->received = {};
  request->result = &request->received;
  if (Unexpected* message = find_unexpected(match, source)) {
    consume(*request, *message);
  } else if (source && source->is_stopped()) [[unlikely]] {
    engine_.end(*request, source->cause());
  } else {
    request->match = match;
    request->order = next_order_++;
    source ? source->adopt_receive(*request) : void(++from_anyone_);
    is_exact(match) ? exact_.add(*request) : masked_.push_back(*request);
    if (!full_budgets_.empty()) [[unlikely]]
      report_full_budgets();
  }
  return engine_.ticket(request);
}

void Matcher::unpost(Request& receive) noexcept {
  if (!receive.channel) --from_anyone_;
  is_exact(receive.match) ? exact_.remove(receive) : leave<InQueue>(receive);
}

void Matcher::withdraw(Request& receive, const Status& why) noexcept {
  unpost(receive);
  engine_.end(receive, why);
}

Request* Matcher::take_receive(const Channel& channel, Tag tag) noexcept {
  const auto listens = [&](const Request& receive) { return !receive.channel || receive.channel == &channel; };
  Request* oldest = exact_.find(tag, listens);
  for (Request& receive : masked_) {
    if (oldest && oldest->order < receive.order) break;
    if (selects(receive.match, tag) && listens(receive)) {
      oldest = &receive;
      break;
    }
  }
  if (oldest) unpost(*oldest);
  return oldest;
}

Matcher::Unexpected* Matcher::find_unexpected(Match match, const Channel* source) noexcept {
  if (arrivals_.empty()) return nullptr;
  const auto is_from_source = [&](const Unexpected& message) { return !source || message.sender == source->id(); };
  if (is_exact(match)) return unexpected_.find(match.tag, is_from_source);
  for (Unexpected& message : arrivals_) {
    if (selects(match, message.match.tag) && is_from_source(message)) return &message;
  }
  return nullptr;
}

void Matcher::on_eager(Channel& channel, Tag tag, Bytes data) noexcept {
  Request* receive = take_receive(channel, tag);
  if (!receive) return keep(channel, tag, data, false);
  channel.credits().owe(cost_of(data, false));
  deliver(*receive, channel.id(), tag, data);
}

void Matcher::on_offer(Channel& channel, Tag tag, Bytes body) noexcept {
  const auto offer = *wire::read<wire::Offer>(body);
  Request* receive = take_receive(channel, tag);
  while (receive && !channel.prepare_for_offer(*receive, offer)) receive = take_receive(channel, tag);
  if (!receive) return keep(channel, tag, body, true);
  channel.credits().owe(cost_of(body, true));
  channel.accept_offer(*receive, tag, offer);
}

void Matcher::deliver(Request& receive, EndpointId sender, Tag tag, Bytes data) noexcept {
  wire::copy(receive.data, data.first(note_match(receive, sender, tag, data.size())));
  engine_.end(receive);
}

void Matcher::keep(Channel& channel, Tag tag, Bytes body, bool is_offer) noexcept {
  static_assert(sizeof(Unexpected) + sizeof(wire::Offer) <= wire::message_overhead);
  if (!channel.credits().keep(cost_of(body, is_offer))) return channel.reject("it sent more than its budget");
  void* memory = nullptr;
  try {
    memory = storage_.allocate(sizeof(Unexpected) + body.size(), alignof(Unexpected));
  } catch (const std::bad_alloc&) {
    return channel.fail(Status(Code::out_of_resources));
  }
  auto* message =
      ::new (memory) Unexpected{{}, {}, tag, channel.id(), &channel, static_cast<std::uint32_t>(body.size()), is_offer};
  wire::copy(reinterpret_cast<std::byte*>(message + 1), body);
  unexpected_.add(*message);
  arrivals_.push_back(*message);
  if (channel.credits().budget_is_full() && !channel.has_reported_full_budget()) [[unlikely]] {
    if (!is_in<FullBudget>(channel)) full_budgets_.push_back(channel);
    report_full_budgets();
  }
}

/// A full budget is only back-pressure, until a receive waits for a message that cannot get past it.
void Matcher::report_full_budgets() noexcept {
  for (auto next = full_budgets_.begin(); next != full_budgets_.end();) {
    Channel& channel = *next++;
    const bool is_full = channel.credits().budget_is_full();
    if (is_full && from_anyone_ == 0 && !channel.has_waiting_receive()) continue;
    leave<FullBudget>(channel);
    if (is_full) channel.report_full_budget();
  }
}

void Matcher::consume(Request& receive, Unexpected& message) noexcept {
  Channel* const channel = message.channel;
  const Tag tag = message.match.tag;
  if (channel && message.is_offer && !channel->prepare_for_offer(receive, *wire::read<wire::Offer>(message.body()))) {
    return;
  }
  if (channel) channel->credits().let_go(cost_of(message.body(), message.is_offer));
  if (!message.is_offer) {
    deliver(receive, message.sender, tag, message.body());
  } else if (const auto offer = *wire::read<wire::Offer>(message.body()); channel) {
    channel->accept_offer(receive, tag, offer);
  } else {
    receive.received = {tag, offer.length, message.sender};
    engine_.end(receive, failure(Code::peer_lost, "a message of {} bytes was lost with its connection", offer.length));
  }
  const bool has_work = message.is_offer;
  discard(message);
  if (channel) channel->on_consumed(has_work);
}

void Matcher::discard(Unexpected& message) noexcept {
  const std::size_t size = sizeof(Unexpected) + message.size;
  if (!message.channel) leftovers_ -= cost_of(message.body(), message.is_offer);
  unexpected_.remove(message);
  std::destroy_at(&message);
  storage_.deallocate(&message, size, alignof(Unexpected));
}

void Matcher::forget(Channel& channel) noexcept {
  leave<FullBudget>(channel);
  if (!channel.credits().keeps_any()) return;
  // Offers can no longer be taken up. One that a whole message follows stays, to fail the receive that matches it:
  // otherwise the receiver would see a gap in the order and not know.
  bool is_followed = false;
  for (auto after = arrivals_.end(); after != arrivals_.begin();) {
    Unexpected& message = *std::prev(after);
    if (message.channel == &channel) {
      message.channel = nullptr;
      leftovers_ += cost_of(message.body(), message.is_offer);
      is_followed |= !message.is_offer;
      if (!is_followed) {
        discard(message);
        continue;
      }
    }
    --after;
  }
}

void Matcher::shut_down(const Status& cause) noexcept {
  exact_.drain([&](Request& receive) { withdraw(receive, cause); });
  engine_.end_all(masked_, cause);
  while (!arrivals_.empty()) discard(arrivals_.front());
  storage_.release();
}

}  // namespace heddle::detail
