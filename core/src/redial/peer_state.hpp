#pragma once

#include <memory>
#include <new>

#include "redial/deferred.hpp"
#include "redial/redialler.hpp"

namespace heddle::detail {

/// A `Peer`'s connection, the operations that wait for one, and what its next flush must report. Operations that are
/// under way keep it alive after the `Peer`.
class PeerState final : public Deferred::Watcher, public std::enable_shared_from_this<PeerState> {
 public:
  using Kind = Deferred::Kind;

  PeerState(Worker& worker, PeerHead& head, std::string_view address, const PeerOptions& options);
  /// The `Peer` is being destroyed.
  void release() noexcept;

  /// Whether an operation can go straight to the live endpoint. If that is dead, it is live no longer.
  bool is_connected() noexcept;
  /// The endpoint that was live last, until there is another.
  Endpoint& previous() noexcept { return previous_; }

  /// Has `post(endpoint, time_left)` called now or once there is a connection, and ends as its operation does.
  template <class T, class Post>
  Operation<T> defer(Kind kind, std::chrono::nanoseconds timeout, Post post) noexcept {
    if (!has_worker_.is_pending()) return {};
    if (Status refusal = admit(kind); !refusal.ok()) return ended<T>(refusal);
    auto* const deferred = new (std::nothrow) DeferredPost<T, Post>(kind, shared_from_this(), timeout, std::move(post));
    if (!deferred) return ended<T>(refuse(kind, Status(Code::out_of_resources)));
    Operation<T> operation = deferred->begin(worker_, {.timeout = timeout});
    deferred->is_pending() ? enqueue(*deferred) : deferred->finish(Status(Code::out_of_resources));
    return operation;
  }
  /// An operation that has ended already.
  template <class T, class... Result>
  Operation<T> ended(const Status& status, Result... result) noexcept {
    if (!has_worker_.is_pending()) return {};
    Promise<T> promise;
    Operation<T> operation = promise.begin(worker_);
    status.ok() ? promise.succeed(std::move(result)...) : promise.fail(status);
    return operation;
  }

  [[nodiscard]] bool is_device_memory(Bytes bytes) const noexcept {
    return has_worker_.is_pending() && worker_.context().is_device_memory(bytes);
  }
  [[nodiscard]] const Status& last_failure() const noexcept { return last_failure_; }
  [[nodiscard]] const std::string& address() const noexcept { return redialler_.address(); }

 private:
  Status admit(Kind kind) noexcept;
  Status refuse(Kind kind, Status why) noexcept;
  void enqueue(Deferred& operation) noexcept;
  Deferred& dequeue(Deferred& operation) noexcept;
  void advance() noexcept;
  void end_free_barriers() noexcept;
  void post(Deferred& operation) noexcept;
  void fail_all(const Status& cause) noexcept;

  void on_dialled(const Status& status, Endpoint endpoint, bool is_final) noexcept;
  void retire(const Status& end) noexcept;
  void note_loss(const Status& cause) noexcept;

  void withdraw(Deferred& operation, const Status& why) noexcept override;
  Status on_end(const Deferred& operation, const Status& status, bool is_unseen) noexcept override;

  Worker& worker_;
  PeerHead* head_;  ///< Null once released.
  Promise<> has_worker_;
  Redialler redialler_;
  Endpoint previous_;
  Canceller watch_;  ///< Of the live endpoint's `closed()`.
  List<Deferred, Deferred> queue_;
  std::size_t queued_ = 0;
  std::size_t barriers_ = 0;  ///< The flushes and closes among them.
  std::size_t queue_limit_;
  bool is_closed_ = false;
  Status last_failure_;
  Status loss_;  ///< For the next flush or close.
};

}  // namespace heddle::detail
