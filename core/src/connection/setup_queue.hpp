#pragma once

#include <functional>
#include <list>
#include <memory>
#include <utility>

#include "base/list.hpp"
#include "base/setup_thread.hpp"
#include "connection/route_cache.hpp"
#include "request/reactor.hpp"

namespace heddle::detail {

/// One worker's steps on the set-up thread, and the tasks that wait for them.
class SetupQueue final : public Task, private heddle_setup_thread {
 public:
  struct Waiter : Hook<Waiter> {
    explicit Waiter(Task& waiting) noexcept : task(waiting) {}

    Task& task;
    const SetupStep* step = nullptr;       ///< While it waits.
    std::function<void(SetupStep&)> then;  ///< Runs as a step of the task.
  };

  SetupQueue(Reactor& reactor, Log& log) noexcept;

  /// Waits for `step`, or for one with the same purpose if there is one already. Throws `Error`.
  void await(std::shared_ptr<SetupStep> step, Waiter& waiter);
  /// A step that nobody else waits for is dropped, unless it has begun.
  void stop_waiting(Waiter& waiter) noexcept;

  /// What its steps have found and opened.
  [[nodiscard]] RouteCache& routes() noexcept { return routes_; }

  [[nodiscard]] const heddle_setup_thread& for_providers() const noexcept { return *this; }
  /// Providers do their steps themselves during `call`, for a caller who is promised the result on return.
  template <class Call>
  void without_thread(Call call) noexcept {
    const bool before = std::exchange(refuses_providers_, true);
    call();
    refuses_providers_ = before;
  }

 private:
  struct Entry {
    std::shared_ptr<SetupStep> step;
    List<Waiter, Waiter> waiters;
  };

  void on_ready() override;
  void on_deadline() override { start_thread(); }
  void stop(const Status& /*cause*/) noexcept override {}
  void shut_down(const Status& cause) noexcept override;

  static heddle_result run_for_provider(const heddle_setup_thread* self, void (*step)(void*), void (*done)(void*),
                                        void* argument) noexcept;
  Entry& add(std::shared_ptr<SetupStep> step);
  void start_thread() noexcept;
  void close_bell_if_idle() noexcept;
  static void finish(SetupStep& step) noexcept;
  static void resume_waiters(Entry& entry) noexcept;

  Reactor& reactor_;
  Log& log_;
  std::list<Entry> entries_;
  RouteCache routes_;
  Descriptor bell_;  ///< Only while there are entries.
  bool refuses_providers_ = false;
};

}  // namespace heddle::detail
