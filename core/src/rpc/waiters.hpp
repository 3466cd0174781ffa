#pragma once

#include <algorithm>
#include <forward_list>
#include <functional>

#include "rpc/posting.hpp"

namespace heddle::rpc::detail {

/// The operations that wait for one event.
class Waiters {
 public:
  /// Turns `Code::timed_out` into a status that says what was still missing.
  using Explanation = std::function<Status()>;

  Operation<> add(Worker* worker, const Options& options = {}, Explanation explain = {}) noexcept try {
    if (!worker) return {};
    waiters_.remove_if([](const Waiter& waiter) { return !waiter.is_pending(); });
    Waiter& waiter = waiters_.emplace_front();
    waiter.explain = std::move(explain);
    return waiter.begin(*worker, options);
  } catch (...) {
    return ended(worker, current_failure());
  }

  /// Whether there may be any. It costs less than `any_is_pending`.
  [[nodiscard]] bool empty() const noexcept { return waiters_.empty(); }
  [[nodiscard]] bool any_is_pending() const noexcept { return std::ranges::any_of(waiters_, &Waiter::is_pending); }

  void end_all(const Status& status) noexcept {
    for (Waiter& waiter : waiters_) status.ok() ? waiter.succeed() : waiter.fail(status);
    waiters_.clear();
  }

 private:
  struct Waiter final : Promise<> {
    void on_cancel(const Status& why) noexcept override {
      fail(explain && why.code() == Code::timed_out ? explain() : why);
    }
    Explanation explain;
  };

  std::forward_list<Waiter> waiters_;
};

}  // namespace heddle::rpc::detail
