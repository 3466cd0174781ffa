#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <boost/intrusive/slist_hook.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <vector>

#include "rpc/scratch.hpp"
#include "rpc/waiters.hpp"

namespace heddle::rpc::detail {

struct MethodEntry;
class Session;

using Unchecked = boost::intrusive::link_mode<boost::intrusive::normal_link>;

/// What a `Call` is. It copies its request, so as to hold nothing of its connection's budget. Each callback that it
/// waits for has a handle of it, and the last handle returns it to its server, for another call.
///
/// Its promise is the alarm for its deadline.
class ServedCall final : public CallHead,
                         public boost::intrusive::slist_base_hook<Unchecked>,  // Among its server's spares.
                         public boost::intrusive::set_base_hook<Unchecked>,    // Among those that its session holds.
                         private Promise<> {
 public:
  using Clock = std::chrono::steady_clock;
  struct IdOf {
    using type = std::uint64_t;
    type operator()(const ServedCall& call) const noexcept { return call.id_; }
  };

  static Status expired() noexcept { return {Code::timed_out, "the call's deadline has passed"}; }

  ServedCall() noexcept;
  ~ServedCall();

  /// Takes the request, which the session has counted, and runs the handler.
  void begin(Session& session, const MethodEntry& method, const wire::Request& header, Message& message) noexcept;
  /// Does nothing once the answer has been posted.
  void give_up(const Status& why) noexcept;
  void on_last_handle() noexcept;

  // For a `Call`.

  void reply(Bytes data) noexcept;
  void reply(Bytes data, std::shared_ptr<const void> owner) noexcept;
  void fail(const Status& why) noexcept;
  /// `post` is given the endpoint and the key of a lent buffer.
  template <class Post>
  Operation<> transfer(std::size_t index, Post post) noexcept;
  Operation<> cancelled() noexcept;

  [[nodiscard]] Session& session() const noexcept { return *session_; }
  [[nodiscard]] const std::vector<Key>& keys() const noexcept { return keys_; }
  [[nodiscard]] Clock::time_point deadline() const noexcept { return deadline_; }
  [[nodiscard]] const Status& status() const noexcept { return given_up_; }

 private:
  enum class Stage : std::uint8_t {
    open,      ///< It has no answer yet.
    answered,  ///< Its answer waits for its transfers, or for the rest of its request.
    sending,
    finished,
  };

  /// A read or write, whose end the call must see as well as its handler.
  struct Transfer final : Promise<>,
                          boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    void on_cancel(const Status&) noexcept override { posted.cancel(); }
    void on_abandon() noexcept override { posted.reclaim(); }
    Canceller posted;
    bool outlasts_answer = false;  ///< The handler answered without knowing how it would end.
  };

  [[nodiscard]] Worker* worker() const noexcept;
  void wait_for_request(Operation<Received> receive, std::size_t lent_count) noexcept;
  void run(std::size_t lent_count) noexcept;
  bool take_keys(std::size_t count) noexcept;
  void hold() noexcept;
  void on_cancel(const Status& why) noexcept override;

  Operation<> track(Operation<> posted) noexcept;
  void on_transfer_ended(Transfer& transfer, const Status& status) noexcept;

  void refuse_reply(std::size_t size) noexcept;
  void answer(Bytes payload) noexcept;
  void set_failure(const Status& why) noexcept;
  void send_when_quiet() noexcept;
  void send() noexcept;
  void post_answer() noexcept;
  void on_sent(const Status& status) noexcept;
  void finish() noexcept;
  void reset_unusual() noexcept;

  boost::intrusive_ptr<Session> session_;
  const MethodEntry* method_ = nullptr;
  std::uint64_t id_ = 0;
  std::uint64_t start_ = 0;  ///< In ticks.
  Clock::time_point deadline_;
  std::size_t charged_ = 0;  ///< Bytes.
  Stage stage_ = Stage::finished;
  Code code_ = Code::ok;  ///< Of its answer.
  Bytes payload_;         ///< Likewise.
  Scratch request_copy_;
  Scratch reply_copy_;

  /// Whether anything below may be in use. None is for a call that lends nothing, and is replied to at once.
  bool is_unusual_ = false;
  bool is_held_ = false;
  bool is_receiving_ = false;
  Canceller receive_;
  std::vector<Key> keys_;
  boost::intrusive::list<Transfer, boost::intrusive::constant_time_size<false>> transfers_;
  Operation<> alarm_;
  Waiters cancel_waiters_;
  Status given_up_;
  Status failure_;  ///< Holds the payload of an answer that is not a reply.
  std::shared_ptr<const void> reply_owner_;
};

}  // namespace heddle::rpc::detail
