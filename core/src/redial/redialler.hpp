#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <random>
#include <string>

#include "heddle/peer.hpp"

namespace heddle::detail {

/// Dials one address, with a growing pause after each failure, for as long as a connection is wanted.
class Redialler {
 public:
  /// Told of each dial's end, like a callback. `is_final` means that dialling again would not help.
  using Report = std::function<void(const Status& status, Endpoint endpoint, bool is_final)>;

  /// Throws `Error` for options that make no sense.
  Redialler(Worker& worker, std::string_view address, const PeerOptions& options, Report report);
  Redialler(const Redialler&) = delete;
  Redialler& operator=(const Redialler&) = delete;
  ~Redialler() { stop(); }

  /// Dials once, after what is left of the pause, unless that is under way. Throws `Error` if memory has run out.
  void dial();
  /// Calls off a dial that has not begun. One that has may finish, or callers whose timeouts are shorter than a
  /// handshake would never connect.
  void rest() noexcept;
  /// Calls off either, with no report.
  void stop() noexcept;

  [[nodiscard]] const std::string& address() const noexcept { return address_; }

 private:
  using Clock = std::chrono::steady_clock;

  /// A pause or a dial. Its callback holds it weakly.
  struct Step {
    Canceller canceller;
    bool is_dial = false;
  };

  template <class T, class Callback>
  void take_step(Operation<T> operation, Callback callback);
  void begin_dial();
  void end_dial(const Status& status, Endpoint endpoint);

  Worker& worker_;
  std::string address_;
  ConnectOptions options_;
  std::chrono::nanoseconds first_backoff_;
  std::chrono::nanoseconds max_backoff_;
  std::chrono::nanoseconds backoff_;
  Clock::time_point next_dial_;
  std::minstd_rand jitter_;
  Report report_;
  std::shared_ptr<Step> step_;
};

}  // namespace heddle::detail
