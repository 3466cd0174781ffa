#include "protocol/handlers.hpp"

#include <algorithm>
#include <cstring>

#include "protocol/channel.hpp"

namespace heddle {
namespace detail {
namespace {

constexpr std::size_t default_index = 0;
std::size_t index_of(HandlerId id) noexcept { return std::size_t{id} + 1; }

void refuse_payload(Parcel& parcel) noexcept {
  if (std::exchange(parcel.is_settled, true) || !parcel.is_offer || !parcel.channel) return;
  parcel.is_refused = true;
  parcel.channel->refuse_offer(parcel.offer());
}

void destroy(Parcel& parcel) noexcept {
  refuse_payload(parcel);
  Engine& engine = *parcel.engine;
  Channel* const channel = parcel.channel;
  const std::size_t size = parcel.size;
  const std::size_t withheld = parcel.is_refused ? wire::message_overhead : 0;
  std::destroy_at(&parcel);
  engine.store().release(channel, &parcel, size, withheld);
  if (channel) channel->on_consumed(false);
}

void swap_places(Parcel& one, Parcel& other) noexcept {
  one.Hook<InQueue>::swap_nodes(other);
  one.Hook<OnChannel>::swap_nodes(other);
}

Ticket take_payload(Parcel& parcel, const Payload& buffers, std::chrono::nanoseconds timeout) noexcept {
  Engine& engine = *parcel.engine;
  if (parcel.is_settled) return engine.ended({Code::invalid_argument, "the payload was already taken or refused"});
  Request* receive = engine.begin(Step::waiting);
  if (!receive || !engine.load(*receive, buffers)) return engine.ticket(receive);
  receive->expect_message();
  const Tag tag = parcel.active.handler;
  if (!parcel.is_offer) {
    deliver(*receive, parcel.sender, tag, parcel.rest());
  } else if (Channel* channel = parcel.channel) {
    engine.set_timeout(*receive, timeout);
    if (!channel->prepare_for_offer(*receive, parcel.offer())) return engine.ticket(receive);
    channel->accept_offer(*receive, tag, parcel.offer());
    channel->pump();
  } else {
    deliver_lost(*receive, {tag, parcel.offer().length, parcel.sender});
  }
  parcel.is_settled = true;
  return engine.ticket(receive);
}

}  // namespace

void Handlers::set(std::optional<HandlerId> id, Handler handler) {
  const std::size_t index = id ? index_of(*id) : default_index;
  std::unique_ptr<Handler> other;
  try {
    if (index >= table_.size()) table_.resize(index + 1);
    if (handler) other = std::make_unique<Handler>(std::move(handler));
  } catch (const std::bad_alloc&) {
    raise(Code::out_of_resources, "there is no memory to set a handler");
  }
  table_[index].swap(other);
  if (!other && table_[index]) claim_waiting();
  if (other && other.get() == running_) replaced_ = std::move(other);
  engine_.disturb();
}

void Handlers::claim_waiting() noexcept {
  // They are older than any that are due.
  const auto first_due = due_.begin();
  for (auto next = unclaimed_.begin(); next != unclaimed_.end();) {
    const auto parcel = next++;
    if (!find(parcel->active.handler)) continue;
    due_.splice(first_due, unclaimed_, parcel);
    ++due_count_;
  }
}

const Handler* Handlers::find(HandlerId id) const noexcept {
  if (index_of(id) < table_.size() && table_[index_of(id)]) return table_[index_of(id)].get();
  return table_.empty() ? nullptr : table_[default_index].get();
}

[[gnu::flatten]] void Handlers::on_message(Channel& channel, wire::Active active, Bytes body, bool is_offer) noexcept {
  static_assert(sizeof(Parcel) <= wire::message_overhead);
  const std::size_t least = active.header_size + (is_offer ? sizeof(wire::Offer) : 0);
  if (active.header_size > max_header || (is_offer ? body.size() != least : body.size() < least)) {
    return channel.reject("an active message has the wrong size");
  }
  void* memory = engine_.store().keep(channel, MessageStore::active, sizeof(Parcel), body);
  if (!memory) return;
  auto* parcel = ::new (memory)
      Parcel{{}, {}, &engine_, &channel, channel.id(), static_cast<std::uint32_t>(body.size()), active, is_offer};
  channel.meter().received.note(is_offer ? active.header_size + parcel->offer().length : body.size());
  channel.parcels().push_back(*parcel);
  due_.push_back(*parcel);
  ++due_count_;
  engine_.disturb();
  engine_.matcher().check_budget(channel);
}

std::size_t Handlers::run(std::size_t most) noexcept {
  most = std::min(most, due_count_);
  std::size_t count = 0;
  for (; count < most && !due_.empty(); ++count) {
    Parcel& parcel = due_.front();
    due_.pop_front();
    --due_count_;
    hand_over(parcel);
  }
  return count;
}

void Handlers::hand_over(Parcel& parcel) noexcept {
  const HandlerId id = parcel.active.handler;
  running_ = find(id);
  if (!running_) [[unlikely]] {
    if (unclaimed_.empty()) {
      const Status notice =
          failure(Code::ok, "active messages wait for handler {}, which is not set. Set it, or a default handler", id);
      engine_.log().warn_once("handler", notice.message());
    }
    return unclaimed_.push_back(parcel);
  }
  MessageStore::pin(&parcel);
  engine_.hold();
  try {
    (*running_)(Message(&parcel));
  } catch (...) {
    engine_.log().write(LogLevel::error, "an exception left handler {}: {}", id, current_failure().message());
  }
  running_ = nullptr;
  replaced_.reset();
}

void Handlers::move_message(void* from, void* to) noexcept {
  auto& parcel = *static_cast<Parcel*>(from);
  const Bytes body = parcel.body();
  Parcel stand_in = parcel;
  swap_places(parcel, stand_in);
  std::destroy_at(&parcel);
  auto* moved = ::new (to) Parcel(stand_in);
  std::memmove(static_cast<void*>(moved + 1), body.data(), body.size());
  swap_places(stand_in, *moved);
}

void Handlers::shut_down() noexcept {
  due_count_ = 0;
  for (auto* parcels : {&due_, &unclaimed_}) {
    while (!parcels->empty()) destroy(parcels->front());
  }
  for (auto& handler : std::exchange(table_, {})) {
    if (handler && handler.get() == running_) replaced_ = std::move(handler);
  }
}

}  // namespace detail

Message::~Message() {
  if (!parcel_) return;
  detail::Engine& engine = *parcel_->engine;
  detail::destroy(*parcel_);
  engine.release();
}

HandlerId Message::handler() const noexcept { return parcel_ ? parcel_->active.handler : 0; }

Bytes Message::header() const noexcept { return parcel_ ? parcel_->header() : Bytes{}; }

std::size_t Message::size() const noexcept {
  if (!parcel_) return 0;
  return parcel_->is_offer ? parcel_->offer().length : parcel_->rest().size();
}

std::optional<Bytes> Message::payload() const noexcept {
  return parcel_ && !parcel_->is_offer ? std::optional(parcel_->rest()) : std::nullopt;
}

EndpointId Message::sender_id() const noexcept { return parcel_ ? parcel_->sender : 0; }

Endpoint Message::sender() const noexcept { return parcel_ ? parcel_->engine->endpoint(parcel_->sender) : Endpoint{}; }

Operation<Received> Message::receive_into(MutableBytes buffer, const Options& options) noexcept {
  return Operation<Received>(parcel_ ? detail::take_payload(*parcel_, buffer, options.timeout) : detail::Ticket{});
}

Operation<Received> Message::receive_into(Scatter buffers, const Options& options) noexcept {
  return Operation<Received>(parcel_ ? detail::take_payload(*parcel_, buffers, options.timeout) : detail::Ticket{});
}

void Message::refuse() noexcept {
  if (parcel_) detail::refuse_payload(*parcel_);
}

}  // namespace heddle
