#pragma once

#include "base/yielder.hpp"
#include "worker/pacer.hpp"
#include "worker/shutdown.hpp"
#include "worker/sleeper.hpp"

namespace heddle::detail {

/// What a `Worker` is: its parts, and the turns of progress that drive them.
class Engine final : public WorkerParts {
 public:
  Engine(std::shared_ptr<Environment> context, std::string device);

  static Engine& of(const Completions& its_own) noexcept { return static_cast<Engine&>(its_own.worker()); }

  /// One turn. Returns how many things happened.
  std::size_t progress() noexcept { return activity.is_poll_only() ? turn(false) : check_and_turn(); }
  /// Likewise, with at most `most` events from each rail, handlers, callbacks and jobs.
  std::size_t progress(std::size_t most) noexcept;

  /// Makes turns until anything happens, a signal is handled or `limit` has passed, sleeping when there is nothing to
  /// do.
  Status wait(std::chrono::nanoseconds limit) noexcept;
  /// Likewise, until `request` ends or `deadline` passes.
  void drive(const Request& request, Clock::time_point deadline, bool runs_callbacks) noexcept;

  /// For the `Worker`'s destructor: aborts every connection, ends every operation, and gives up a reference.
  void shut_down() noexcept;

  Sleeper sleeper{*this};
  Shutdown shutdown{*this};

 private:
  Rail& add_rail(Transport transport) override;

  std::size_t check_and_turn() noexcept;
  std::size_t turn(bool is_spinning) noexcept;
  std::size_t do_own_work(std::size_t events, bool is_spinning) noexcept;
  [[nodiscard]] bool has_deadline() const noexcept { return !completions.timers.empty() || reactor.has_deadline(); }
  std::size_t serve_control() noexcept;
  std::size_t run_callers_code() noexcept;
  std::size_t run_jobs() noexcept;
  template <class Done>
  bool turn_until(Done is_done, Clock::time_point deadline, bool runs_callbacks, Clock::time_point sleep_at) noexcept;
  void wait_without_limit() noexcept;

  std::size_t most_ = SIZE_MAX;  ///< This turn's limit.
  bool is_orphaned_ = false;     ///< The `Worker` was destroyed inside this turn, which now has its reference.
  Pacer pacer_;
  Yielder yielder_;
  Clock::time_point spin_end_;  ///< While waits without a limit end with nothing done, they share one spin.
};

}  // namespace heddle::detail
