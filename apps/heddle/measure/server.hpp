#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "measure/load.hpp"
#include "measure/served_run.hpp"

namespace heddle::app {

struct ServerOptions {
  std::vector<const Benchmark*> benchmarks;
  ServerPolicy policy;
  bool takes_many = false;
  bool counts_queues = false;         ///< Against --max-memory.
  std::size_t first_cpu_turn = 0;     ///< The earlier ones are this process's for something else.
  std::function<void()> on_admitted;  ///< Called on any thread.
};

/// Listens, and starts a run for each client. One whose plan is for another test or beyond the limits is refused with
/// the reason.
class Server {
 public:
  /// Throws `Error`.
  Server(ServerOptions options, Setup setup);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  /// Aborts the runs that are left.
  ~Server() = default;

  [[nodiscard]] const Listener& listener() const { return listener_; }

  /// Serves until `stop`. `on_end` sees the end of each run that was admitted.
  void serve(const std::function<void(const ServedRun&)>& on_end);
  /// Any thread may call it.
  void stop();

 private:
  [[nodiscard]] const Benchmark* benchmark_for(const Plan& plan) const;
  [[nodiscard]] ServedRun* find_run(std::uint64_t run);
  std::optional<std::string> screen(std::string_view text);
  [[nodiscard]] std::optional<std::string> lack_of_room(const Load& more) const;
  [[nodiscard]] std::optional<std::string> lack_of_gpu(const Plan& plan);
  Mailbox assign(std::string_view address, std::string_view text);
  void admit(ServedRun& served);
  /// Returns whether it was admitted.
  bool remove_run(const ServedRun& served);
  void wake() const;

  ServerOptions options_;
  Setup setup_;
  Context context_;
  Worker worker_;
  Mailbox mailbox_;
  GpuRuns gpu_runs_;
  bool gpu_works_ = false;  ///< It is not tried again, since that would disturb the runs on it.
  ServedRun::Host host_;
  std::atomic<bool> is_stopped_ = false;

  std::mutex mutex_;  ///< For the next three.
  std::map<const ServedRun*, Load> connecting_;
  std::map<const ServedRun*, Load> admitted_;
  Load load_;  ///< Of both.

  std::list<ServedRun> runs_;
  Listener listener_;
};

/// Serves one client, and returns what that measured. `watchdog`, which `on_listening` may pause, watches until a
/// client is admitted, and gives the run its stall handler. Throws `Error`.
Report run_server(const Benchmark& benchmark, const Setup& setup, Watchdog& watchdog,
                  const std::function<void(const Listener&)>& on_listening);

}  // namespace heddle::app
