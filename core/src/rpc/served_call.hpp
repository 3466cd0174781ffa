#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <vector>

#include "rpc/figures.hpp"
#include "rpc/scratch.hpp"
#include "rpc/waiters.hpp"

namespace heddle::rpc::detail {

class Session;

struct MethodEntry {
  std::function<void(const Call&)> handler;
  MethodFigures& figures;
};

using Unchecked = boost::intrusive::link_mode<boost::intrusive::normal_link>;

/// What a `Call` is. It copies its request, so as to hold nothing of its connection's budget. Each callback that it
/// waits for has a handle of it, and the last handle returns it to its server, for another call.
///
/// A call with a short request stays among the spares, and counts against no limit, unless its handler does more than
/// give a short reply. Then it is *kept*, as other calls are from the start.
///
/// Its promise is the alarm for its deadline.
class ServedCall final : public CallHead,
                         public boost::intrusive::list_base_hook<Unchecked>,  // Among its server's spares.
                         public boost::intrusive::set_base_hook<Unchecked>,   // Among those that its session holds.
                         private Promise<> {
 public:
  using Clock = std::chrono::steady_clock;
  struct IdOf {
    /// A faulty client may use an id twice.
    using type = std::pair<std::uint64_t, std::uintptr_t>;
    type operator()(const ServedCall& call) const noexcept {
      return {call.id_, reinterpret_cast<std::uintptr_t>(&call)};
    }
  };

  static Status expired() noexcept { return {Code::timed_out, "the call's deadline has passed"}; }

  ServedCall() noexcept : own_handle_(this) {}
  ~ServedCall() override {}  // NOLINT(modernize-use-equals-default): it leaves `own_handle_` alone

  // These begin a call on a spare record, and run its handler.

  template <class Header>
  HEDDLE_INLINE void run_short(Session& session, const MethodEntry& method, const Header& header, Bytes body) noexcept {
    copy_short(short_request_, body);
    request = {short_request_, body.size()};
    describe(session, method, header);
    run(method);
    if (stage_ != Stage::spare || handles != 1) [[unlikely]]
      end_first_turn();
  }
  void receive(Session& session, const MethodEntry& method, const wire::Request& header, const Body& body) noexcept;

  /// Does nothing once the answer has been posted.
  void give_up(const Status& why) noexcept;
  void on_last_handle() noexcept;

  // For a `Call`.

  /// For host memory.
  void reply(Bytes data) noexcept;
  void reply_from_anywhere(Bytes data) noexcept;
  void reply(Bytes data, std::shared_ptr<const void> owner) noexcept;
  void fail(const Status& why) noexcept;
  /// `post` is given the endpoint and the key of a lent buffer.
  template <class Post>
  Operation<> transfer(std::size_t index, Post post) noexcept;
  Operation<> cancelled() noexcept;

  [[nodiscard]] Endpoint& client() const noexcept;
  [[nodiscard]] const std::vector<Key>& keys() const noexcept { return keys_; }
  [[nodiscard]] Clock::time_point deadline() const noexcept { return deadline_; }
  [[nodiscard]] const Status& status() const noexcept { return given_up_; }

 private:
  enum class Stage : std::uint8_t {
    open,      ///< It has no answer yet.
    answered,  ///< Its answer waits for its transfers, or for the rest of its request.
    sending,
    finished,
    // These two are not kept.
    borrowed,  ///< As `open`.
    spare,     ///< As `finished`, or between calls.
  };

  /// A read or write, whose end the call must see as well as its handler.
  struct Transfer final : Promise<>,
                          boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    void on_cancel(const Status&) noexcept override { posted.cancel(); }
    void on_abandon() noexcept override {
      is_unheard = true;
      posted.reclaim();
    }
    Canceller posted;
    bool is_unheard = false;  ///< The handler has answered, or dropped its handle, without knowing how it would end.
  };

  [[nodiscard]] Worker* worker() const noexcept;

  template <class Header>
  HEDDLE_INLINE void describe(Session& session, const MethodEntry& method, const Header& header) noexcept {
    start_ = read_ticks();
    session_ = &session;
    method_ = &method;
    id_ = header.id;
    stage_ = Stage::borrowed;
    deadline_ = deadline_after(header.timeout);
  }
  HEDDLE_INLINE void run(const MethodEntry& method) noexcept try {
    if (!method.handler) __builtin_unreachable();
    method.handler(own_handle_);
  } catch (...) {
    own_handle_.fail(current_failure());
  }
  void wait_for_request(Operation<Received> receive, std::size_t lent_count) noexcept;
  bool take_keys(std::size_t count) noexcept;
  void keep() noexcept;
  void end_first_turn() noexcept;
  void on_cancel(const Status& why) noexcept override;

  Operation<> track(Operation<> posted) noexcept;
  void on_transfer_ended(Transfer& transfer, const Status& status) noexcept;

  void reply_with_copy(Bytes data) noexcept;
  bool charge_reply(std::size_t size) noexcept;
  void answer(Bytes body) noexcept;
  void set_failure(const Status& why) noexcept;
  void send_when_quiet() noexcept;
  void post_answer() noexcept;
  void on_sent(const Status& status) noexcept;
  void finish() noexcept;

  Session* session_ = nullptr;
  union {
    /// What handlers are given. It counts from the time when the record is spare until `end_first_turn`.
    Call own_handle_;
  };
  const MethodEntry* method_ = nullptr;
  std::uint64_t id_ = 0;
  std::uint64_t start_ = 0;  ///< In ticks.
  Clock::time_point deadline_;
  Stage stage_ = Stage::spare;
  alignas(16) std::byte short_request_[longest_short_body<wire::PlainRequest>]{};

  // Only while it is kept.
  std::size_t charged_ = 0;  ///< Bytes.
  Code code_ = Code::ok;     ///< Of its answer.
  Bytes body_;               ///< Likewise.
  Scratch request_copy_;
  Scratch reply_copy_;
  bool is_held_ = false;
  bool is_receiving_ = false;
  Canceller receive_;
  std::vector<Key> keys_;
  boost::intrusive::list<Transfer, boost::intrusive::constant_time_size<false>> transfers_;
  Operation<> alarm_;
  Waiters cancel_waiters_;
  Status given_up_;
  Status unheard_failure_;  ///< Of a transfer, which a later reply must not hide.
  Status failure_;          ///< Holds the body of an answer that is not a reply.
  std::shared_ptr<const void> reply_owner_;
};

}  // namespace heddle::rpc::detail
