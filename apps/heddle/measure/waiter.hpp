#pragma once

#include <chrono>
#include <functional>

#include "heddle/worker.hpp"
#include "measure/pacer.hpp"

namespace heddle::app {

/// Sleeps until the worker has something to do.
void sleep_on(Worker& worker);

/// How a thread waits: like `Operation::wait`, but for any condition, and with a task to run meanwhile.
class Waiter {
 public:
  /// With `sleeps_at_once` it never spins, whatever wait.spin says.
  Waiter(Worker& worker, const Settings& settings, bool sleeps_at_once);

  template <class T>
  void until_ended(Operation<T>& operation) {
    if (sleeps_at_once_ || task_) return until([&] { return operation.ready(); });
    operation.wait();
  }

  template <class Condition>
  void until(const Condition& holds) {
    for (Idleness idleness; run_task(), !holds();) take_turn(idleness);
  }

  /// While it lives, every wait runs the task too, except those of the task itself.
  class BackgroundTask {
   public:
    BackgroundTask(Waiter& waiter, std::function<void()> task) : waiter_(&waiter) { waiter.task_ = std::move(task); }
    BackgroundTask(const BackgroundTask&) = delete;
    BackgroundTask& operator=(const BackgroundTask&) = delete;
    ~BackgroundTask() {
      waiter_->task_ = {};
      waiter_->is_in_task_ = false;
    }

   private:
    Waiter* waiter_;
  };

  void run_task() {
    if (!task_ || std::exchange(is_in_task_, true)) return;
    task_();
    is_in_task_ = false;
  }

 private:
  struct Idleness {
    unsigned turns = 0;
    Clock::time_point since;
    bool should_sleep = false;
  };

  void take_turn(Idleness& idleness);

  Worker* worker_;
  std::chrono::nanoseconds spin_;
  bool sleeps_at_once_;
  std::function<void()> task_;
  bool is_in_task_ = false;
};

}  // namespace heddle::app
