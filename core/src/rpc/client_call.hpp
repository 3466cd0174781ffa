#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <vector>

#include "rpc/figures.hpp"
#include "rpc/posting.hpp"

namespace heddle::rpc::detail {

class Caller;

/// One call at its client, and then the next. Once its outcome is known, it ends when its last operation has: the send
/// of the request, the receive of the reply, or the revoke of a lent buffer.
class ClientCall final
    : private Promise<Reply>,
      public boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
 public:
  /// The low bits of an id are the record's place in its client, and the others count its uses.
  static constexpr std::size_t most_places = 1 << 16;

  ClientCall(Caller& caller, std::uint64_t first_id) noexcept : caller_(caller), id_(first_id) {}

  Operation<Reply> begin(Worker& worker, const Method& method, Bytes request, std::span<const Lent> lent,
                         const CallOptions& options) noexcept;
  /// False, having done nothing, unless the request is short and could be sent at once. `begin_sent` must follow.
  HEDDLE_INLINE bool try_send(Endpoint& server, const Method& method, Bytes request,
                              std::chrono::nanoseconds timeout) const noexcept {
    if (timeout == no_timeout) return try_post(server, wire::PlainRequest{id_, method.id()}, request);
    return timeout > timeout.zero() && try_post(server, wire::Request{id_, method.id(), timeout, 0}, request);
  }
  HEDDLE_INLINE Operation<Reply> begin_sent(Worker& worker, const Method& method, const CallOptions& options) noexcept {
    describe(method, options);
    stage_ = Stage::only_waits;
    Operation<Reply> operation = Promise::begin(worker, {.timeout = options.timeout});
    if (!is_pending()) [[unlikely]]
      on_cancel(Status(Code::out_of_resources));
    return operation;
  }

  /// Ends its present call, and returns true, if this is its reply, nothing else is under way, and nothing need be
  /// allocated or looked up. The client must then `retire` it.
  HEDDLE_INLINE bool take_short_reply(const wire::Answer& header, Bytes body) noexcept {
    if (header.id != id_ || header.code != Code::ok || stage_ != Stage::only_waits || !figures_) [[unlikely]]
      return false;
    if (body.size() > (reply_into_ ? reply_into_->size() : Reply::inline_size)) [[unlikely]]
      return false;
    succeed_in_place([&](Reply& reply) { copy_short(place(reply, body.size()), body); });
    figures_->note_success(start_);
    return true;
  }
  HEDDLE_INLINE void make_idle() noexcept {
    stage_ = Stage::idle;
    id_ += most_places;
  }

  // For one that waits for a connection.

  void send_late() noexcept;
  void end_unsent(const Status& why) noexcept;

  // For any.

  /// Does nothing unless the answer is for its present call.
  void on_answer(const wire::Answer& header, const Body& body) noexcept;
  /// No answer will come, and the server can no longer reach the lent buffers.
  void on_lost(const Status& cause) noexcept;
  /// Gives it up, if it has not ended. `reclaim` then waits until its buffers are safe, and ends it.
  void begin_abandon(const Status& why) noexcept;
  void reclaim() noexcept;

  ClientCall* next_spare = nullptr;

 private:
  using Clock = std::chrono::steady_clock;

  enum class Stage : std::uint8_t {
    idle,
    waiting,  ///< For a connection.
    sent,
    only_waits,  ///< It is sent, has no operation under way, and lends nothing.
    ending,
  };

  HEDDLE_INLINE void describe(const Method& method, const CallOptions& options) noexcept {
    start_ = read_ticks();
    if (method.id() != method_.id()) {
      method_ = method;
      figures_ = nullptr;
    }
    reply_into_ = options.reply_into;
  }
  [[nodiscard]] bool is_sent() const noexcept { return stage_ == Stage::sent || stage_ == Stage::only_waits; }
  /// Makes `reply` stand for the caller's buffer, if there is one, and returns where a body that fits goes.
  HEDDLE_INLINE std::byte* place(Reply& reply, std::size_t size) const noexcept {
    Reply::Fields& fields = reply.fields_;
    fields.size = size;
    if (!reply_into_) return fields.inside;
    fields.place = Reply::Place::callers;
    fields.outside = {reply_into_->data(), std::min(size, reply_into_->size())};
    return fields.outside.data;
  }

  void wait_for_connection(std::chrono::nanoseconds timeout) noexcept;
  void send(Endpoint& server, std::chrono::nanoseconds timeout) noexcept;
  void send_lending(Endpoint& server, std::chrono::nanoseconds timeout) noexcept;
  void follow_send(Operation<> sending, std::chrono::nanoseconds timeout) noexcept;

  void close_regions() noexcept;
  bool make_room(std::size_t size, Code code) noexcept;
  void on_received(Code code, const Status& status) noexcept;

  void on_cancel(const Status& why) noexcept override;
  void on_abandon() noexcept override;
  void give_up(const Status& why) noexcept;

  /// Calls `handle` with the operation's status, and then ends the call if that was the last.
  template <class T, class Handle>
  Canceller wait_for(Operation<T> operation, Handle handle) noexcept;
  void set_outcome(const Status& status) noexcept;
  void end_when_safe() noexcept;

  Caller& caller_;
  std::uint64_t id_;
  std::uint64_t start_ = 0;  ///< In ticks.
  Stage stage_ = Stage::idle;
  Method method_{""};
  MethodFigures* figures_ = nullptr;  ///< The method's, once a call of it has succeeded on this record.
  std::optional<MutableBytes> reply_into_;

  // A short call that succeeds, and lends nothing, needs none of these.
  Clock::time_point deadline_;  ///< Only while it waits for a connection.
  Bytes request_;
  std::vector<Lent> lent_;
  std::vector<Region> regions_;
  std::vector<std::byte> keys_;  ///< After the request, if both are short.
  Canceller send_;
  Canceller receive_;
  std::vector<Canceller> revokes_;
  bool is_closing_ = false;  ///< Its regions.
  bool is_unsent_ = false;
  std::size_t callbacks_due_ = 0;
  Status outcome_;
  Status given_up_;  ///< Why the caller gave it up, if it did.
  Reply reply_;
};

}  // namespace heddle::rpc::detail
