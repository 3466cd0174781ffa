#pragma once

#include <string_view>
#include <unordered_map>

#include "match/delivery.hpp"
#include "match/expectation.hpp"
#include "match/message_store.hpp"
#include "match/source.hpp"

namespace heddle::detail {

/// Pairs a worker's receives with its peers' messages, each in the order that it came, and keeps those that wait.
/// Throughout, a null `source` stands for a receive from anyone.
class Matcher final : private Driver {
 public:
  Matcher(Completions& completions, MessageStore& store, Claimer& claimer, Log& log) noexcept
      : completions_(completions), store_(store), claimer_(claimer), log_(log) {}

  [[gnu::always_inline]] Ticket receive(Match match, MutableBytes buffer, Source* source) noexcept {
    if (must_look(source)) [[unlikely]]
      return receive_or_take(match, buffer, source);
    return wait_for_message(match, buffer, source);
  }
  [[gnu::always_inline]] Ticket receive(Match match, MutableBytes buffer, Source* source,
                                        std::chrono::nanoseconds timeout) noexcept {
    if (must_look(source)) [[unlikely]]
      return receive_or_take(match, buffer, source, timeout);
    const Ticket ticket = wait_for_message(match, buffer, source);
    completions_.set_timeout(*ticket.request, timeout);
    return ticket;
  }
  Ticket receive(Match match, Scatter buffers, Source* source, std::chrono::nanoseconds timeout) noexcept;
  Ticket probe(Match match, Source* source, std::chrono::nanoseconds timeout, bool claims) noexcept;

  /// A whole message has come, in a poll.
  [[gnu::always_inline]] void on_eager(Source& source, Link& link, Tag tag, Bytes data,
                                       std::uint32_t immediate = 0) noexcept {
    link.meter.received.note(data.size());
    Request* receive = nullptr;
    if (table_.empty()) [[likely]] {
      receive = from_anyone_.scan(tag);
      if (source.receives.has_recent()) receive = ReceiveQueue::older_of(receive, source.receives.scan(tag));
    } else {
      receive = source.receives.empty() ? from_anyone_.try_look_up(tag) : nullptr;
      if (!receive) receive = oldest_receive(source, tag);
    }
    if (!receive) [[unlikely]]
      return keep_eager(source, tag, data, immediate);
    if (data.size() > receive->buffer.length || receive->is_unusual) [[unlikely]]
      return deliver_or_keep(source, tag, data, immediate);
    ReceiveQueue::remove(*receive);
    receive->set_result({tag, data.size(), link.id, immediate});
    link.credits().owe(wire::cost_of(data.size()));
    completions_.succeed_in_poll(*receive);
    if (link.may_need_turn()) [[unlikely]]
      return copy_and_schedule(receive->buffer.data, data, link);
    copy(receive->buffer.data, data);
  }
  void on_offer(Source& source, Tag tag, const wire::Offer& offer) noexcept;
  /// Drops the offer of that send, and returns true, if it is kept here. Throws if memory runs out.
  bool drop_offer(Source& source, std::uint64_t send);

  // Peers that have yet to connect.

  /// Throws `Error`.
  void expect(Expectation& peer);
  Ticket receive_later(Match match, const Payload& buffers, Expectation& peer) noexcept;
  /// If a peer of that name is expected, this is it.
  void on_connected(std::string_view name, Source& source, const Endpoint& endpoint) noexcept;
  void give_up(Expectation& peer, const Status& why) noexcept;

  /// Its connection has stopped. Its whole messages stay receivable.
  void forget(Source& source) noexcept;
  /// Ends the receives that wait, and from now on those that would, once no connection is left running.
  void close(const Status& cause) noexcept;
  void drop_messages() noexcept;
  void shrink() noexcept { unexpected_.shrink(); }

  [[nodiscard]] ReceiveTable& table() noexcept { return table_; }

 private:
  void withdraw(Request& receive, const Status& why) noexcept override;
  Meter* meter(Request& receive) noexcept override { return ReceiveQueue::of(receive).meter; }

  /// Whether a new receive may have more to do than wait.
  [[nodiscard]] bool must_look(const Source* source) const noexcept {
    return must_look_ || (source && source->link.is_stopped) || !completions_.pool.has_spare_for_host();
  }

  [[gnu::always_inline]] Ticket wait_for_message(Match match, MutableBytes buffer, Source* source) noexcept {
    Completions& completions = completions_;
    Request& receive = completions.pool.take_spare();
    receive.start(this);
    receive.buffer.hold(buffer);
    enqueue(receive, match, source);
    return {&receive, completions.home()};
  }

  void enqueue(Request& receive, Match match, Source* source) noexcept {
    receive.order = next_order_++;
    (source ? source->receives : from_anyone_).push(receive, match);
  }

  Request* oldest_receive(Source& source, Tag tag) noexcept;
  Ticket receive_or_take(Match match, MutableBytes buffer, Source* source) noexcept;
  Ticket receive_or_take(Match match, MutableBytes buffer, Source* source, std::chrono::nanoseconds timeout) noexcept;
  Ticket post(Match match, MutableBytes buffer, Source* source, std::chrono::nanoseconds timeout) noexcept;
  Ticket post(Request& receive, Match match, Source* source, std::chrono::nanoseconds timeout) noexcept;
  Ticket post_unusual(Match match, MutableBytes buffer, Source* source, std::chrono::nanoseconds timeout) noexcept;
  static Status load(Request& receive, const Payload& buffers) noexcept;
  void deliver_or_keep(Source& source, Tag tag, Bytes data, std::uint32_t immediate) noexcept;
  void keep_eager(Source& source, Tag tag, Bytes data, std::uint32_t immediate) noexcept;
  static void copy_and_schedule(std::byte* to, Bytes data, Link& link) noexcept;
  Request* take_receive(Source& source, Tag tag, std::size_t length, std::uint32_t immediate, bool is_offer) noexcept;
  Unexpected* keep(Source& source, Tag tag, Bytes body, std::uint32_t immediate, bool is_offer) noexcept;
  void keep_and_claim(Request& claim, Source& source, Tag tag, Bytes body, std::uint32_t immediate,
                      bool is_offer) noexcept;
  void take_probed(Request& probe, Unexpected& message) noexcept;
  void look_at(Request& request, Unexpected& message) noexcept;
  void fill(Request& receive, Unexpected& message) noexcept;
  void take(Request& receive, Unexpected& message) noexcept;
  void take_offer(Request& receive, Unexpected& message) noexcept;
  void discard(Unexpected& message) noexcept;
  [[gnu::cold]] void report_stall(Source& source) noexcept;

  Completions& completions_;
  bool must_look_ = false;  ///< Messages may be waiting, or receives may be refused.
  std::uint64_t next_order_ = 0;
  ReceiveQueue from_anyone_{table_, nullptr};
  UnexpectedQueue unexpected_;
  MessageStore& store_;
  Claimer& claimer_;
  Log& log_;
  Status refusal_;
  ReceiveTable table_;
  std::unordered_map<std::string_view, Expectation*> expected_;
};

}  // namespace heddle::detail
