#pragma once

#include <chrono>
#include <functional>

#include "heddle/worker.hpp"
#include "measure/pacer.hpp"

namespace heddle::app {

/// Sleeps until the worker has something to do.
void sleep_on(Worker& worker);

/// How a thread waits: like `Operation::wait`, but for any condition, and with a chore to do meanwhile.
class Waiter {
 public:
  /// With `sleeps_at_once` it never spins, whatever wait.spin says.
  Waiter(Worker& worker, const Settings& settings, bool sleeps_at_once);

  template <class T>
  void until_ended(Operation<T>& operation) {
    if (sleeps_at_once_ || chore_) return until([&] { return operation.ready(); });
    operation.wait();
  }

  template <class Condition>
  void until(const Condition& holds) {
    for (Idleness idleness; do_chore(), !holds();) take_turn(idleness);
  }

  /// While it lives, every wait does the chore too, except those of the chore itself.
  class Meanwhile {
   public:
    Meanwhile(Waiter& waiter, std::function<void()> chore) : waiter_(&waiter) { waiter.chore_ = std::move(chore); }
    Meanwhile(const Meanwhile&) = delete;
    Meanwhile& operator=(const Meanwhile&) = delete;
    ~Meanwhile() {
      waiter_->chore_ = {};
      waiter_->is_in_chore_ = false;
    }

   private:
    Waiter* waiter_;
  };

  void do_chore() {
    if (!chore_ || std::exchange(is_in_chore_, true)) return;
    chore_();
    is_in_chore_ = false;
  }

 private:
  struct Idleness {
    unsigned turns = 0;
    Clock::time_point since;
    bool is_sleepy = false;
  };

  void take_turn(Idleness& idleness);

  Worker* worker_;
  std::chrono::nanoseconds spin_;
  bool sleeps_at_once_;
  std::function<void()> chore_;
  bool is_in_chore_ = false;
};

}  // namespace heddle::app
