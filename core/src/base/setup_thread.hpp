#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "base/clock.hpp"
#include "base/log.hpp"
#include "heddle/status.hpp"

namespace heddle::detail {

/// A piece of set-up that may block, and so runs on the set-up thread.
class SetupStep {
 public:
  /// In order of priority. A lookup may take far longer, and must use nothing of its worker's or context's.
  enum class Kind : std::uint8_t { provider, lookup };

  SetupStep(Kind its_kind, std::string its_purpose) noexcept : kind(its_kind), purpose(std::move(its_purpose)) {}
  SetupStep(const SetupStep&) = delete;
  SetupStep& operator=(const SetupStep&) = delete;
  virtual ~SetupStep() = default;

  /// On the set-up thread. What it throws becomes the outcome.
  virtual void run() = 0;
  /// On the worker's thread, if `run` succeeded. Likewise.
  virtual void finish() {}

  const Kind kind;
  const std::string purpose;  ///< Such as "opening verbs".
  Status outcome;
  HeldLog log;

 private:
  friend class SetupThread;

  int bell_ = -1;
  bool is_passed_over_ = false;  ///< Its worker did not start the thread when it was its turn.
  bool has_ended_ = false;
};

/// The process's one thread for set-up. Thread-safe.
///
/// It runs only while there is work, and only the steps of the worker that started it. So each step has the namespaces,
/// credentials and NUMA node of its own worker's thread. When the next step is another worker's, it ends, and that
/// worker starts it anew. A worker is known by its bell: an eventfd that is written when it should look at its steps.
class SetupThread {
 public:
  enum class Start : std::uint8_t {
    done,      ///< The bell will ring.
    later,     ///< It is another worker's turn: try again after `turn_time`.
    no_thread  ///< None could be started, so the caller has run its steps itself.
  };
  /// How long a worker has to start the thread before others go first.
  static constexpr std::chrono::milliseconds turn_time{50};

  static SetupThread& get();
  /// Whether the caller is that thread.
  [[nodiscard]] static bool is_current() noexcept;

  /// `start` must follow, and again whenever the bell has rung.
  void add(std::shared_ptr<SetupStep> step, int bell);
  [[nodiscard]] Start start(int bell) noexcept;
  /// If so, the thread has let go of it.
  [[nodiscard]] bool has_ended(const SetupStep& step) noexcept;
  /// False if it has begun.
  bool withdraw(const SetupStep& step) noexcept;
  /// Its bell is not used again. If it is running, this waits for its end, unless it is a lookup.
  void abandon(SetupStep& step) noexcept;

  [[nodiscard]] bool is_in_lookup() noexcept;

 private:
  using Steps = std::list<std::shared_ptr<SetupStep>>;

  SetupThread() = default;

  Steps::iterator next_step() noexcept;
  void serve(int bell) noexcept;
  void pause() noexcept;
  void resume() noexcept;

  std::mutex mutex_;
  std::condition_variable changed_;
  Steps waiting_;
  std::shared_ptr<SetupStep> running_;
  Clock::time_point since_;  ///< When the running step began, or else when the thread ended.
  bool is_started_ = false;
  unsigned pauses_ = 0;  ///< Threads that wait to fork or exit.
  bool is_exiting_ = false;
};

}  // namespace heddle::detail
