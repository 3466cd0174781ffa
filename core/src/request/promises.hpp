#pragma once

#include "heddle/promise.hpp"
#include "request/completions.hpp"

namespace heddle::detail {

/// A worker's pending operations that the caller's own code ends.
class Promises final : private Driver {
 public:
  explicit Promises(Completions& completions) noexcept : completions_(completions) {}

  [[gnu::always_inline]] Ticket begin(PromiseBase& promise, std::chrono::nanoseconds timeout) noexcept {
    Completions& completions = completions_;
    Request* const request = completions.pool.take();
    if (!request) [[unlikely]]
      return completions.ticket(nullptr);
    request->start(this);
    request->started = true;
    request->emplace<State>() = {&promise};
    promise.request_ = request;
    promise.storage_ = request->driver_state;
    pending_.push_back(*request);
    completions.set_timeout(*request, timeout);
    return {request, completions.home()};
  }

  /// Whether `begin` needs no memory.
  [[nodiscard]] bool has_spare() const noexcept { return completions_.pool.has_spare(); }

  /// The worker is being destroyed.
  void shut_down(const Status& cause) noexcept {
    while (!pending_.empty()) abandon(pending_.front(), cause);
  }

 private:
  struct State {
    PromiseBase* promise;
  };

  void withdraw(Request& request, const Status& why) noexcept override { abandon(request, why); }
  void cancel(Request& request, const Status& why) noexcept override;
  void time_out(Request& request, const Status& why) noexcept override;
  void abandon(Request& request, const Status& why) noexcept override;

  Completions& completions_;
  RequestQueue pending_;
};

}  // namespace heddle::detail
