#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "match/delivery.hpp"
#include "protocol/active_message.hpp"

struct heddle_message;

namespace heddle::detail {

/// A C handler, which takes the message as a plain pointer, and releases it itself.
struct PlainHandler {
  void operator()(Message message) const {
    function(user, reinterpret_cast<heddle_message*>(std::exchange(reinterpret_cast<MessageHead*&>(message), nullptr)));
  }

  void (*function)(void* user, heddle_message* message) = nullptr;
  void* user = nullptr;
};

/// A worker's handlers of active messages, and the messages that wait for them.
///
/// Where it can, a handler runs straight from the poll. Its message is then *borrowed*: it lives in a spare record, its
/// payload stays in the provider's buffer, and no budget is charged. That is made up for if the message outlives the
/// handler, or the provider's buffer. Other messages are copied to the store, and wait in a queue.
class Handlers final : public Claimer {
 public:
  Handlers(Completions& completions, Activity& activity, MessageStore& store, Log& log) noexcept
      : activity_(activity), completions_(completions), store_(store), log_(log) {}

  /// With no id, the default one. Throws `Error`, and then nothing has changed.
  void set(std::optional<HandlerId> id, Handler handler);
  [[nodiscard]] bool any_is_set() const noexcept {
    return default_ || std::ranges::any_of(own_, [](const auto& entry) { return entry != nullptr; });
  }

  // During a turn.

  /// From now on up to `most` handlers may run. SIZE_MAX stands for any number.
  void allow(std::size_t most) noexcept {
    allowance_ = most;
    borrow_bound_ = 0;
  }

  /// The link may be gone when this returns.
  [[gnu::always_inline]] void on_message(Sender& peer, Link& link, wire::Active active, Bytes body) noexcept {
    const Entry* const handler = find(active.handler);
    if (!handler || body.size() >= borrow_bound_ || active.header_size > max_header || active.header_size > body.size())
        [[unlikely]]
      return on_unusual_message(peer, active, body);
    run_borrowed(*handler, peer, link, active, body);
  }
  /// `body` is the header and a wire::Offer.
  void on_offer(Sender& peer, wire::Active active, Bytes body) noexcept { enqueue(peer, active, body, true); }
  /// Gives the payload of that send back, and returns true, if a message still offers it. Throws if memory runs out.
  static bool drop_offer(Sender& peer, std::uint64_t send);

  bool claim(Request& claim, Unexpected& message) noexcept override;

  /// For a poll outside a turn's own, which may run no handler, and takes the provider's buffers back. `allow` must be
  /// given the result afterwards.
  std::size_t suspend() noexcept {
    settle_borrowed();
    borrow_bound_ = 0;
    return std::exchange(allowance_, 0);
  }

  [[nodiscard]] bool are_due() const noexcept { return due_count_ != 0; }
  /// Hands the messages that wait now to their handlers, as far as the allowance goes. Returns how many.
  std::size_t run() noexcept;

  /// No handler is running any more.
  void drop_retired() noexcept {
    if (retired_) [[unlikely]]
      destroy_retired();
  }

  // For a `Message`.

  /// Whether `begin_copy` may be used.
  [[nodiscard]] bool can_copy(const ActiveMessage& message, std::size_t room) const noexcept {
    return !message.is_settled && !message.is_offer && message.size <= room && completions_.pool.has_spare_for_host();
  }
  /// Takes the payload, which the caller must then copy.
  [[gnu::always_inline]] Ticket begin_copy(ActiveMessage& message) noexcept {
    Completions& completions = completions_;
    Request& receive = completions.pool.take_spare();
    receive.start_succeeded(Owner::handle);
    receive.set_result(message.summary());
    message.is_settled = true;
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
  struct Entry {
    PlainHandler plain;  ///< If the handler is one, it is called through this, which is quicker.
    Handler handler;
    std::optional<HandlerId> id;
    std::unique_ptr<Entry> next_retired;
  };

  [[nodiscard]] const Entry* find(HandlerId id) const noexcept {
    const Entry* entry = id < own_count_ ? own_[id].get() : nullptr;
    return entry ? entry : default_.get();
  }

  static void describe(ActiveMessage& message, Sender& peer, EndpointId id, wire::Active active, std::size_t size,
                       bool is_in_poll) noexcept {
    message.size = size;
    message.sender = id;
    message.endpoint = &peer.endpoint;
    message.tag = active.handler;
    message.header_size = active.header_size;
    message.peer = &peer;
    message.is_settled = false;
    message.is_in_poll = is_in_poll;
  }

  /// The spare record has room for the message.
  [[gnu::always_inline]] void run_borrowed(const Entry& handler, Sender& peer, Link& link, wire::Active active,
                                           Bytes body) noexcept {
    link.meter.received.note(body.size());
    ActiveMessage& message = *(borrowed_ = spare_);
    describe(message, peer, link.id, active, body.size() - active.header_size, true);
    message.payload = body.data() + active.header_size;
    activity_.note_work();
    copy(message.body(), body.first(active.header_size));
    call(handler, message);
    if (borrowed_) settle(message, link, body.size());
  }

  [[gnu::always_inline]] void call(const Entry& handler, ActiveMessage& message) noexcept {
    try {
      if (handler.plain.function)
        return handler.plain.function(handler.plain.user, reinterpret_cast<heddle_message*>(&message));
      if (!handler.handler) __builtin_unreachable();
      handler.handler(Message(&message));
    } catch (...) {
      log_exception(handler);
    }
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
  void spend_allowance() noexcept { allowance_ -= allowance_ == SIZE_MAX ? 0 : 1; }
  void destroy_retired() noexcept;
  void drop_spare() noexcept;
  void keep(ActiveMessage& borrowed) noexcept;
  void enqueue(Sender& peer, wire::Active active, Bytes body, bool is_offer) noexcept;
  void retire(std::unique_ptr<Entry> handler) noexcept;
  void claim_waiting() noexcept;
  void hand_over(ActiveMessage& message) noexcept;
  void destroy(ActiveMessage& message) noexcept;
  void check_budget(Sender& peer) noexcept;
  [[gnu::cold]] void log_exception(const Entry& handler) noexcept;

  std::size_t allowance_ = SIZE_MAX;
  ActiveMessage* spare_ = nullptr;
  std::size_t spare_capacity_ = 0;
  std::size_t borrow_bound_ = 0;  ///< A shorter body may be borrowed. 0 whenever more must be checked first.
  ActiveMessage* borrowed_ = nullptr;
  std::size_t own_count_ = 0;
  std::vector<std::unique_ptr<Entry>> own_;  ///< By id.
  std::unique_ptr<Entry> default_;
  std::unique_ptr<Entry> retired_;  ///< Those that were replaced while one may have been running.
  List<ActiveMessage, InQueue> due_;
  std::size_t due_count_ = 0;
  List<ActiveMessage, InQueue> unclaimed_;  ///< Their turn came when they had no handler.
  Activity& activity_;
  Completions& completions_;
  MessageStore& store_;
  Log& log_;
};

}  // namespace heddle::detail
