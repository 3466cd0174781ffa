#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "heddle/worker.hpp"
#include "measure/session.hpp"

namespace heddle::app {

/// One thread's part in one side of a run: a worker and its connections. Used by one thread at a time.
class Runner {
 public:
  Runner(const Context& context, const Benchmark& benchmark, const Plan& plan, Role role, Watchdog& watchdog);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  void join(Endpoint endpoint);
  /// Once all have joined. `gpu` is the index of this side's, if the plan puts its buffers on one.
  void set_up(int gpu);
  /// Withdraws the receives that a pass has left.
  void end_pass();
  /// Closes the connections, or on the server waits for that. Then takes the exposed buffers back.
  void shut_down();
  /// For a job on its worker: ends whatever the runner waits for.
  void abort(const Status& why);

  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] const Benchmark& benchmark() const { return *benchmark_; }
  [[nodiscard]] const Plan& plan() const { return *plan_; }
  [[nodiscard]] Worker& worker() { return worker_; }
  [[nodiscard]] ThreadState& thread_state() { return *thread_state_; }
  [[nodiscard]] std::deque<Session>& sessions() { return sessions_; }
  /// It carries what concerns them all.
  [[nodiscard]] Session& lead() { return sessions_.front(); }

  /// How many transfers this side has checked.
  [[nodiscard]] std::uint64_t verified() const;
  /// Of all its connections.
  [[nodiscard]] RailTotals rails();
  [[nodiscard]] bool has_several_rails();
  /// A report without results.
  [[nodiscard]] Report describe();

 private:
  void find_gpus(int own_index);

  const Context* context_;
  const Benchmark* benchmark_;
  const Plan* plan_;
  Role role_;
  GpusInUse gpus_;  ///< A server learns of its client's only from the report.
  // These two outlive the worker, which may be filling their buffers.
  std::deque<Arenas> arenas_;
  std::optional<ThreadState> thread_state_;
  Worker worker_;
  std::deque<Session> sessions_;
  std::unordered_map<EndpointId, ReceiveWindow*> receive_windows_;
};

}  // namespace heddle::app
