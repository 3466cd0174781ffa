#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "measure/gpu.hpp"
#include "measure/runner.hpp"
#include "measure/setup.hpp"

namespace heddle::app {

/// How a server treats its clients.
struct ServerPolicy {
  /// If set, a run that stalls ends the process, after this. Otherwise only that run is aborted.
  Watchdog::StallHandler on_stall;
  /// Clients wait for each other between passes, so silence there is no stall.
  bool is_paced = false;
};

/// One client's run on a server, with a thread for each of the client's. Used on the server's own thread.
class ServedRun {
 public:
  struct Host {
    const Context* context;
    const Setup* setup;
    GpuRuns* gpu_runs;
    ServerPolicy policy;
    /// These two are called on the run's threads. The first is for each one's first connection, and may throw.
    std::function<void(ServedRun&)> admit;
    std::function<void()> on_thread_end;
  };

  ServedRun(const Host& host, const Benchmark& benchmark, Greeting greeting, std::string address);
  ServedRun(const ServedRun&) = delete;
  ServedRun& operator=(const ServedRun&) = delete;
  ~ServedRun();

  /// Nothing if that thread of the client has none here yet.
  [[nodiscard]] std::optional<Mailbox> mailbox_for(std::uint64_t thread) const;
  /// Starts one, on the CPU whose turn is given. This calls nothing of Heddle's itself. Throws `Error`.
  Mailbox add_thread(std::uint64_t thread, std::size_t cpu_turn);
  [[nodiscard]] bool uses(std::size_t cpu_turn) const;

  [[nodiscard]] bool has_ended() const { return running_ == 0; }
  /// Once it has: the first failure, or the client's results. Neither if the handshake failed.
  [[nodiscard]] const Status& failure() const { return failure_; }
  [[nodiscard]] const std::optional<Report>& report() const { return report_; }

  [[nodiscard]] const Benchmark& benchmark() const { return *benchmark_; }
  [[nodiscard]] const Greeting& greeting() const { return greeting_; }
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  struct Thread {
    std::uint64_t number;
    std::size_t cpu_turn;
    Mailbox mailbox;
    Runner* runner = nullptr;  ///< For jobs on its worker only.
    std::jthread thread;
  };

  void run(Thread& thread, const std::function<void()>& on_started);
  void fail(const Status& why);

  const Host* host_;
  const Benchmark* benchmark_;
  Greeting greeting_;
  std::string address_;
  std::optional<Report> report_;
  std::atomic<std::size_t> running_ = 0;
  std::mutex mutex_;  ///< For the failure, and for changing the threads.
  Status failure_;
  std::list<Thread> threads_;
  Watchdog watchdog_;
};

}  // namespace heddle::app
