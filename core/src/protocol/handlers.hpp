#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "match/matcher.hpp"
#include "protocol/active_message.hpp"

namespace heddle::detail {

/// A worker's handlers of active messages, and the messages that wait for them.
///
/// Where it can, a handler runs straight from the poll. Its message is then *borrowed*: it lives in a spare record, its
/// payload stays in the provider's buffer, and no budget is charged. That is made up for if the message outlives the
/// handler, or the provider's buffer. Other messages are copied to the store, and wait in a queue.
class Handlers {
 public:
  Handlers(Completions& completions, Activity& activity, MessageStore& store, Matcher& matcher, Log& log) noexcept
      : activity_(activity), completions_(completions), store_(store), matcher_(matcher), log_(log) {}

  /// With no id, the default one. Throws `Error`, and then nothing has changed.
  void set(std::optional<HandlerId> id, Handler handler);

  // During a turn.

  /// How many more handlers may run in this turn. They run straight from a poll only if no message waits for one.
  [[nodiscard]] std::size_t allowance() const noexcept { return allowance_; }
  void allow(std::size_t most) noexcept { allowance_ = most; }

  /// The link may be gone when this returns.
  [[gnu::always_inline]] void on_message(Sender& peer, Link& link, wire::Active active, Bytes body) noexcept {
    const Handler* const handler = find(active.handler);
    if (!handler || allowance_ == 0 || due_count_ != 0 || body.size() >= spare_bound_ ||
        active.header_size > max_header || active.header_size > body.size()) [[unlikely]] {
      return on_unusual_message(peer, active, body);
    }
    --allowance_;
    link.meter.received.note(body.size());
    ActiveMessage& message = *(borrowed_ = spare_);
    describe(message, peer, link.id, active, body.size() - active.header_size);
    message.is_in_poll = true;
    message.borrowed = body.data() + active.header_size;
    copy(message.body(), body.first(active.header_size));
    activity_.note_work();
    call(*handler, message);
    if (borrowed_) settle(message, link, body.size());
  }
  /// `body` is the header and a wire::Offer.
  void on_offer(Sender& peer, wire::Active active, Bytes body) noexcept { enqueue(peer, active, body, true); }

  /// For a poll outside a turn's own, which may run no handler, and takes the provider's buffers back. `resume` must be
  /// given the result.
  std::size_t suspend() noexcept {
    settle_borrowed();
    return std::exchange(allowance_, 0);
  }
  void resume(std::size_t allowance) noexcept { allowance_ = allowance; }

  [[nodiscard]] bool are_due() const noexcept { return due_count_ != 0; }
  /// Hands the messages that wait now to their handlers, as far as the allowance goes.
  void run() noexcept;

  // For a `Message`.

  [[gnu::always_inline]] Ticket take_payload(ActiveMessage& message, MutableBytes buffer,
                                             std::chrono::nanoseconds timeout) noexcept {
    Completions& completions = completions_;
    if (message.is_settled || message.is_offer || message.size > buffer.size() || !completions.pool.has_spare())
        [[unlikely]]
      return take_payload(message, Payload(buffer), timeout);
    message.is_settled = true;
    Request& receive = completions.pool.take_spare();
    receive.start(nullptr, Request::State::succeeded);
    receive.set_result({message.handler, message.size, message.sender});
    copy(buffer.data(), message.peek_payload());
    return {&receive, completions.home()};
  }
  Ticket take_payload(ActiveMessage& message, const Payload& buffers, std::chrono::nanoseconds timeout) noexcept;
  static void refuse_payload(ActiveMessage& message) noexcept;

  /// For one that is not borrowed. May destroy the worker.
  void release(ActiveMessage& message) noexcept;

  [[nodiscard]] Counted& worker() const noexcept { return completions_.worker(); }

  /// The peer's connection has stopped.
  void forget(Sender& peer) noexcept;
  void shut_down() noexcept;
  /// For the store, when it compacts. `to` may overlap the message, which no handler has seen.
  static void move_message(void* from, void* to) noexcept;

 private:
  [[nodiscard]] const Handler* find(HandlerId id) const noexcept {
    const Handler* own = id < own_count_ ? own_[id].get() : nullptr;
    return own ? own : default_.get();
  }

  static void describe(ActiveMessage& message, Sender& peer, EndpointId id, wire::Active active,
                       std::size_t size) noexcept {
    message.size = size;
    message.sender = id;
    message.endpoint = &peer.endpoint;
    message.handler = active.handler;
    message.header_size = active.header_size;
    message.peer = &peer;
    message.is_settled = false;
  }

  [[gnu::always_inline]] void call(const Handler& handler, ActiveMessage& message) noexcept {
    running_id_ = message.handler;
    running_ = &handler;
    activity_.in_callback = true;
    try {
      handler(Message(&message));
    } catch (...) {
      log_exception();
    }
    running_ = nullptr;
    if (replaced_) [[unlikely]]
      replaced_.reset();
    activity_.in_callback = false;
  }

  /// The borrowed message can be borrowed no longer.
  [[gnu::always_inline]] void settle(ActiveMessage& message, Link& link, std::size_t body_size) noexcept {
    borrowed_ = nullptr;
    if (message.is_in_poll) [[unlikely]]
      return keep(message);
    link.credits().owe(wire::cost_of(body_size));
    link.note_arrival();
  }

  ActiveMessage& construct(void* record) noexcept;
  void on_unusual_message(Sender& peer, wire::Active active, Bytes body) noexcept;
  bool grow_spare(std::size_t body_size) noexcept;
  void settle_borrowed() noexcept;
  void drop_spare() noexcept;
  void keep(ActiveMessage& borrowed) noexcept;
  void enqueue(Sender& peer, wire::Active active, Bytes body, bool is_offer) noexcept;
  void retire(std::unique_ptr<Handler> handler) noexcept;
  void claim_waiting() noexcept;
  void hand_over(ActiveMessage& message) noexcept;
  void destroy(ActiveMessage& message) noexcept;
  [[gnu::cold]] void log_exception() noexcept;

  std::size_t allowance_ = SIZE_MAX;
  ActiveMessage* spare_ = nullptr;
  std::size_t spare_bound_ = 0;  ///< A shorter body fits the spare record.
  ActiveMessage* borrowed_ = nullptr;
  std::size_t own_count_ = 0;
  std::vector<std::unique_ptr<Handler>> own_;  ///< By id.
  std::unique_ptr<Handler> default_;
  HandlerId running_id_ = 0;
  const Handler* running_ = nullptr;
  std::unique_ptr<Handler> replaced_;  ///< That one, if it has been replaced.
  List<ActiveMessage, InQueue> due_;
  std::size_t due_count_ = 0;
  List<ActiveMessage, InQueue> unclaimed_;  ///< Their turn came when they had no handler.
  Activity& activity_;
  Completions& completions_;
  MessageStore& store_;
  Matcher& matcher_;
  Log& log_;
};

}  // namespace heddle::detail
