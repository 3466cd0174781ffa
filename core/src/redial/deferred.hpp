#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>

#include "base/list.hpp"
#include "heddle/promise.hpp"

namespace heddle::detail {

/// An operation that a `Peer` posts on an endpoint, later or at once, and whose end it must see.
class Deferred : public Hook<Deferred> {
 public:
  enum class Kind : std::uint8_t { connect, send, receive, flush, close };

  /// What its peer is told.
  class Watcher {
   public:
    /// It was cancelled or has timed out while it waits in the queue, and must be finished.
    virtual void withdraw(Deferred& operation, const Status& why) noexcept = 0;
    /// It is about to end. Returns the status to end with.
    virtual Status on_end(const Deferred& operation, const Status& status, bool is_unseen) noexcept = 0;

   protected:
    ~Watcher() = default;
  };

  Deferred(Kind of_kind, std::shared_ptr<Watcher> watcher) noexcept : kind(of_kind), watcher_(std::move(watcher)) {}
  Deferred(const Deferred&) = delete;
  Deferred& operator=(const Deferred&) = delete;
  virtual ~Deferred() = default;

  // Either of these is called once, after it has left the queue. It frees itself when it has ended.
  virtual void post(Endpoint& endpoint) noexcept = 0;
  virtual void finish(const Status& status) noexcept = 0;

  const Kind kind;
  /// For a flush: the connection whose messages it covers, or 0 if there are none.
  EndpointId covers = 0;
  /// For a flush or close: the earlier loss that it must report.
  Status loss;

 protected:
  std::shared_ptr<Watcher> watcher_;
};

/// `Post` is called with the endpoint and the time that is left, and returns an `Operation<T>`.
template <class T, class Post>
class DeferredPost final : public Deferred, public Promise<T> {
 public:
  using Clock = std::chrono::steady_clock;

  DeferredPost(Kind of_kind, std::shared_ptr<Watcher> watcher, std::chrono::nanoseconds timeout, Post post) noexcept
      : Deferred(of_kind, std::move(watcher)),
        post_(std::move(post)),
        timeout_(timeout),
        begun_(timeout == no_timeout ? Clock::time_point() : Clock::now()) {}

  void post(Endpoint& endpoint) noexcept override {
    std::unique_ptr<DeferredPost> self(this);
    std::chrono::nanoseconds left = timeout_;
    if (timeout_ != no_timeout) left = std::max(timeout_, {}) - (Clock::now() - begun_);
    Operation<T> posted = post_(endpoint, left);
    if (posted.ready()) {
      if constexpr (std::is_void_v<T>) {
        return conclude(posted.status());
      } else {
        return conclude(posted.status(), posted.result());
      }
    }
    is_posted_ = true;
    posted_ = posted.canceller();
    // It cannot throw for an operation that is pending.
    posted.then([self = std::move(self)](const Status& status, auto... result) {
      self->conclude(status, std::move(result)...);
    });
  }

  void finish(const Status& status) noexcept override {
    conclude(status);
    delete this;
  }

 private:
  template <class... Result>
  void conclude(const Status& status, Result... result) noexcept {
    const bool is_unseen =
        !this->is_pending() || (head_of(this->request_).owner == Owner::detached && status.code() != Code::cancelled);
    const Status outcome = watcher_->on_end(*this, status, is_unseen);
    outcome.ok() ? this->succeed(std::move(result)...) : this->fail(outcome, std::move(result)...);
  }

  void on_cancel(const Status& why) noexcept override {
    if (!is_posted_) return withdraw(why);
    // The endpoint has the same deadline, and knows what it means for each kind of operation.
    if (why.code() != Code::timed_out) posted_.cancel();
  }
  void on_abandon() noexcept override { is_posted_ ? posted_.reclaim() : withdraw(Status(Code::cancelled)); }

  void withdraw(const Status& why) noexcept {
    const std::shared_ptr<Watcher> watcher = watcher_;  // which frees this object
    watcher->withdraw(*this, why);
  }

  Post post_;
  std::chrono::nanoseconds timeout_;
  Clock::time_point begun_;
  Canceller posted_;
  bool is_posted_ = false;
};

}  // namespace heddle::detail
