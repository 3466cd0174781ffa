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

  ClientCall(Caller& caller, std::size_t place) noexcept : caller_(caller), id_(place) {}

  Operation<Reply> begin(Worker& worker, const Method& method, Bytes request, std::span<const Lent> lent,
                         const CallOptions& options) noexcept;

  // For one that waits for a connection.

  void send_late() noexcept;
  void end_unsent(const Status& why) noexcept;

  // For any.

  /// Does nothing unless the answer is for its present call.
  void on_answer(const wire::Answer& answer, Message& message) noexcept;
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
    ending,
  };

  void wait_for_connection(std::chrono::nanoseconds timeout) noexcept;
  void send(Endpoint& server, std::chrono::nanoseconds timeout) noexcept;
  void send_lending(Endpoint& server, std::chrono::nanoseconds timeout) noexcept;
  void follow_send(Operation<> sending, std::chrono::nanoseconds timeout) noexcept;

  void on_unusual_answer(Code code, Message& message) noexcept;
  bool make_room(std::size_t size, Code code = Code::ok) noexcept;
  bool allocate_reply(Code code) noexcept;
  MutableBytes room() noexcept;
  void follow_receive(Code code, Operation<Received> receive) noexcept;

  void on_cancel(const Status& why) noexcept override;
  void on_abandon() noexcept override;
  void give_up(const Status& why) noexcept;

  /// Calls `handle` with the operation's status, and then ends the call if that was the last.
  template <class T, class Handle>
  Canceller wait_for(Operation<T> operation, Handle handle) noexcept;
  void set_outcome(const Status& status) noexcept;
  void end_when_safe() noexcept;
  void retire(Outcome outcome, bool has_run = true) noexcept;

  Caller& caller_;
  std::uint64_t id_;
  std::uint64_t start_ = 0;  ///< In ticks.
  Stage stage_ = Stage::idle;
  Method method_{""};
  Bytes request_;
  std::optional<MutableBytes> reply_into_;

  /// Whether anything below may be in use. None is for a short call that succeeds, and lends nothing.
  bool is_unusual_ = false;
  Clock::time_point deadline_;  ///< Only while it waits for a connection.
  std::vector<Lent> lent_;
  std::vector<Region> regions_;
  std::vector<std::byte> keys_;
  Canceller send_;
  Canceller receive_;
  std::vector<Canceller> revokes_;
  std::size_t callbacks_due_ = 0;
  Status outcome_;
  Status given_up_;  ///< Why the caller gave it up, if it did.
  Reply reply_;
};

}  // namespace heddle::rpc::detail
