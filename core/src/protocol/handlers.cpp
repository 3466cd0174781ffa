#include "protocol/handlers.hpp"

#include <algorithm>

namespace heddle::detail {

void Handlers::set(std::optional<HandlerId> id, Handler handler) {
  std::unique_ptr<Entry> other;
  try {
    if (id && *id >= own_.size()) own_.resize(*id + 1);
    own_count_ = own_.size();
    const PlainHandler* plain = handler.target<PlainHandler>();
    if (handler) other = std::make_unique<Entry>(Entry{plain ? *plain : PlainHandler{}, std::move(handler), id});
  } catch (const std::bad_alloc&) {
    raise(Code::out_of_resources, "there is no memory to set a handler");
  }
  const bool is_set = other != nullptr;
  (id ? own_[*id] : default_).swap(other);
  if (is_set && !other) claim_waiting();
  activity_.request_turn();
  retire(std::move(other));
}

/// Destroys a handler, at the end of the turn if it may be running.
void Handlers::retire(std::unique_ptr<Entry> handler) noexcept {
  if (!handler || !activity_.in_callback) return;
  handler->next_retired = std::move(retired_);
  retired_ = std::move(handler);
}

void Handlers::destroy_retired() noexcept {
  while (retired_) retired_ = std::move(retired_->next_retired);
}

void Handlers::claim_waiting() noexcept {
  // They are older than any that are due, or yet to come.
  const auto first_due = due_.begin();
  for (auto next = unclaimed_.begin(); next != unclaimed_.end();) {
    const auto message = next++;
    if (!find(static_cast<HandlerId>(message->tag))) continue;
    due_.splice(first_due, unclaimed_, message);
    ++due_count_;
    borrow_bound_ = 0;
  }
}

ActiveMessage& Handlers::construct(void* record) noexcept {
  static_assert(sizeof(ActiveMessage) <= wire::message_overhead && sizeof(ActiveMessage) % 8 == 0);
  auto& message = *::new (record) ActiveMessage;
  message.header = message.body();
  message.handlers = this;
  message.immediate = 0;
  message.is_offer = message.is_withdrawn = message.is_indexed = false;
  message.credit = MessageStore::Credit::bytes;
  return message;
}

/// It still runs at once if it may. The bound then lets the next skip these checks, unless the turn has a limit.
void Handlers::on_unusual_message(Sender& peer, wire::Active active, Bytes body) noexcept {
  const Entry* const handler = find(active.handler);
  const bool may_run =
      handler && allowance_ != 0 && due_count_ == 0 && active.header_size <= std::min(body.size(), max_header);
  if (!may_run || !((spare_ && body.size() <= spare_capacity_) || grow_spare(body.size()))) {
    return enqueue(peer, active, body, false);
  }
  spend_allowance();
  if (allowance_ == SIZE_MAX) borrow_bound_ = spare_capacity_ + 1;
  run_borrowed(*handler, peer, peer.link, active, body);
}

void Handlers::settle_borrowed() noexcept {
  if (borrowed_) settle(*borrowed_, borrowed_->peer->link, borrowed_->body_size());
}

bool Handlers::grow_spare(std::size_t body_size) noexcept {
  drop_spare();
  void* record = store_.allocate_pinned(sizeof(ActiveMessage) + body_size);
  if (!record) return false;
  spare_ = &construct(record);
  spare_capacity_ = body_size;
  return true;
}

void Handlers::drop_spare() noexcept {
  if (spare_) store_.deallocate(std::exchange(spare_, nullptr));
  borrow_bound_ = 0;
}

void Handlers::keep(ActiveMessage& borrowed) noexcept {
  spare_ = nullptr;
  borrow_bound_ = 0;
  borrowed.is_in_poll = false;
  borrowed.own_payload();
  store_.shrink(&borrowed, sizeof borrowed + borrowed.body_size());
  worker().hold();
  Sender& peer = *borrowed.peer;
  Link& link = peer.link;
  if (MessageStore::charge(link, borrowed.body_size(), borrowed.credit)) {
    peer.kept.push_back(borrowed);
    check_budget(peer);
    return link.note_arrival();
  }
  borrowed.peer = nullptr;
  borrowed.endpoint = nullptr;
  store_.charge_leftovers(borrowed.body_size());
  link.reject("it sent more than its budget");
}

void Handlers::enqueue(Sender& peer, wire::Active active, Bytes body, bool is_offer) noexcept {
  Link& link = peer.link;
  const std::size_t least = active.header_size + (is_offer ? sizeof(wire::Offer) : 0);
  if (active.header_size > max_header || (is_offer ? body.size() != least : body.size() < least)) {
    return link.reject("an active message has the wrong size");
  }
  void* record = store_.keep(link, MessageStore::active, sizeof(ActiveMessage), body, MessageStore::Credit::bytes);
  if (!record) return;
  ActiveMessage& message = construct(record);
  describe(message, peer, link.id, active, body.size() - active.header_size, false);
  message.payload = message.body() + active.header_size;
  message.is_offer = is_offer;
  if (is_offer) message.size = message.offer().length;
  link.meter.received.note(active.header_size + message.size);
  peer.kept.push_back(message);
  due_.push_back(message);
  ++due_count_;
  borrow_bound_ = 0;
  activity_.request_turn();
  link.note_arrival();
}

/// Tagged messages leave room for the longest active one, so only active ones can fill the budget.
void Handlers::check_budget(Sender& peer) noexcept {
  if (!peer.link.credits().budget_is_full() || std::exchange(peer.has_reported_stall, true)) return;
  log_.write(LogLevel::warning,
             "messages from {} that are kept, or have no handler, fill their budget of {}, so its next ones must wait. "
             "Destroy them, or raise protocol.unexpected_budget",
             peer.link.info.peer_address, size_text(peer.link.terms.budget));
}

bool Handlers::drop_offer(Sender& peer, std::uint64_t send) {
  ActiveMessage* const message = peer.kept_offers.find(peer.kept, send);
  if (!message || message->is_settled || std::exchange(message->is_withdrawn, true)) return false;
  free_offer_place(*message);
  return true;
}

bool Handlers::claim(Request& claim, Unexpected& message) noexcept {
  void* record = store_.allocate_pinned(sizeof(ActiveMessage) + message.size);
  if (!record) {
    completions_.end(claim, Status(Code::out_of_resources));
    return false;
  }
  ActiveMessage& claimed = construct(record);
  copy(claimed.body(), message.body());
  claimed.size = message.is_offer ? message.offer().length : message.size;
  claimed.sender = message.sender;
  claimed.tag = message.tag;
  claimed.immediate = message.immediate;
  claimed.header_size = 0;
  claimed.is_settled = claimed.is_in_poll = false;
  claimed.payload = claimed.body();
  claimed.is_offer = message.is_offer;
  if (message.is_offer) claimed.credit = MessageStore::Credit::offer;
  claimed.peer = static_cast<Sender*>(message.source);
  claimed.endpoint = claimed.peer ? &claimed.peer->endpoint : nullptr;
  if (claimed.peer) claimed.peer->kept.push_back(claimed);
  worker().hold();
  claim.result = ::new (claim.driver_state) Message(&claimed);
  claim.destroy_result = [](void* result) noexcept { std::destroy_at(static_cast<Message*>(result)); };
  claim.needs_reset = true;
  completions_.succeed(claim);
  return true;
}

std::size_t Handlers::run() noexcept {
  std::size_t count = 0;
  for (const std::size_t due = due_count_; count < due && allowance_ != 0 && due_count_ != 0; ++count) {
    spend_allowance();
    --due_count_;
    hand_over(pop_front(due_));
  }
  return count;
}

void Handlers::hand_over(ActiveMessage& message) noexcept {
  if (message.peer && due_count_ == 0) check_budget(*message.peer);
  if (const Entry* handler = find(static_cast<HandlerId>(message.tag))) {
    MessageStore::pin(&message);
    worker().hold();
    return call(*handler, message);
  }
  if (unclaimed_.empty()) {
    const Status notice = failure(
        Code::ok, "active messages wait for handler {}, which is not set. Set it, or a default handler", message.tag);
    log_.warn_once("handler", notice.message());
  }
  unclaimed_.push_back(message);
}

void Handlers::log_exception(const Entry& handler) noexcept {
  const Status cause = current_failure();
  handler.id ? log_.write(LogLevel::error, "an exception left handler {}: {}", *handler.id, cause.message())
             : log_.write(LogLevel::error, "an exception left the default handler: {}", cause.message());
}

Ticket Handlers::take_payload(ActiveMessage& message, const Payload& buffers,
                              std::chrono::nanoseconds timeout) noexcept {
  if (message.is_settled)
    return completions_.ended({Code::invalid_argument, "the payload was already taken or refused"});
  Request* receive = completions_.begin(nullptr);
  const Ticket ticket = completions_.ticket(receive);
  if (!receive) return ticket;
  if (Status fault = Completions::load(*receive, buffers); !fault.ok()) {
    completions_.end(*receive, std::move(fault));
    return ticket;
  }
  if (!message.is_offer) {
    if (message.size != 0 && needs_card(receive->buffer)) [[unlikely]] {
      refuse_whole_message(*receive, message.size);
      return ticket;
    }
    deliver(completions_, *receive, message.summary(), message.payload);
  } else if (message.peer && message.is_withdrawn) {
    receive->set_result(message.summary());
    completions_.end(*receive, withdrawal(message.peer->link, message.size));
  } else if (message.peer) {
    Source& source = *message.peer;
    completions_.set_timeout(*receive, timeout);
    if (!source.offers.prepare(*receive, message.offer())) return ticket;
    free_offer_place(message);
    source.offers.accept(*receive, message.tag, message.offer());
  } else {
    deliver_lost(*receive, message.summary());
  }
  message.is_settled = true;
  return ticket;
}

void Handlers::refuse_payload(ActiveMessage& message) noexcept {
  if (std::exchange(message.is_settled, true) || !message.is_offer || !message.peer || message.is_withdrawn) return;
  free_offer_place(message);
  message.peer->offers.refuse(message.offer());
}

void Handlers::release(ActiveMessage& message) noexcept {
  destroy(message);
  worker().release();
}

void Handlers::destroy(ActiveMessage& message) noexcept {
  refuse_payload(message);
  Link* const link = message.peer ? &message.peer->link : nullptr;
  const std::size_t size = message.body_size();
  const MessageStore::Credit credit = message.credit;
  if (link) message.peer->kept_offers.forget(message);
  std::destroy_at(&message);
  store_.release(link, &message, size, credit);
  if (link) link->note_consumed();
}

void Handlers::forget(Sender& peer) noexcept {
  if (borrowed_ && borrowed_->peer == &peer) settle_borrowed();
  peer.kept_offers.clear();
  peer.kept.clear_and_dispose([](ActiveMessage* message) {
    message->peer = nullptr;
    message->endpoint = nullptr;
  });
}

void Handlers::move_message(void* from, void* to) noexcept {
  auto& moved = move_record<ActiveMessage, InQueue, Sender>(from, to, static_cast<ActiveMessage*>(from)->body_size());
  moved.header = moved.body();
  moved.payload = moved.body() + moved.header_size;
  if (moved.peer) moved.peer->kept_offers.note_move(from, moved);
}

void Handlers::shut_down() noexcept {
  due_count_ = own_count_ = 0;
  drop_spare();
  for (auto* messages : {&due_, &unclaimed_}) {
    while (!messages->empty()) destroy(messages->front());
  }
  for (auto& handler : std::exchange(own_, {})) retire(std::move(handler));
  retire(std::move(default_));
}

}  // namespace heddle::detail
