#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "heddle/worker.hpp"
#include "measure/benchmark.hpp"
#include "measure/load.hpp"
#include "measure/setup.hpp"
#include "measure/watchdog.hpp"

namespace heddle::app {

/// Listens, and gives each thread of each client a thread of its own. A client whose plan is for another test or beyond
/// the limits is refused with the reason.
class Server {
 public:
  /// Throws `Error`.
  Server(std::vector<const Benchmark*> benchmarks, const Setup& setup);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  /// Aborts the runs that are left.
  ~Server();

  [[nodiscard]] const Listener& listener() const { return listener_; }

  /// Serves one client, and returns what that measured. If it stalls, `watchdog` ends the process. Throws `Error`.
  Report serve_one(Watchdog& watchdog);
  /// Serves many at once, until `stop`. One that fails or stalls is noted, and costs the others nothing.
  void serve_all(const std::function<void(const Report&)>& on_report);
  /// Any thread may call it.
  void stop();

 private:
  /// One thread of one client.
  struct Guest {
    Greeting greeting;
    const Benchmark* benchmark = nullptr;
    std::string address;
    Mailbox mailbox;
    std::function<void(const Status&)> abort;
    std::atomic<bool> is_admitted = false;
    std::atomic<bool> has_ended = false;
    Status failure;
    std::optional<Report> report;
    std::jthread thread;
  };

  void run_until(const std::function<bool()>& is_done, const std::function<void(Guest&)>& on_end);
  [[nodiscard]] const Benchmark* benchmark_for(const Plan& plan) const;
  [[nodiscard]] Guest* guest_for(const Greeting& greeting);
  std::optional<std::string> screen(std::string_view text);
  std::optional<std::string> lack_of_room(const Greeting& greeting, const Load& more) const;
  Mailbox assign(std::string_view address, std::string_view text);
  void host(Guest& guest, std::size_t cpu_turn, const std::function<void()>& on_started);
  void wake() const;

  std::vector<const Benchmark*> benchmarks_;
  Setup setup_;
  Context context_;
  Worker worker_;
  Mailbox mailbox_;
  Watchdog* sole_watchdog_ = nullptr;  ///< Null if it serves many.
  std::atomic<bool> is_stopped_ = false;
  std::list<Guest> guests_;

  std::mutex mutex_;  ///< For the next two.
  Load load_;
  std::optional<std::uint64_t> sole_run_;

  Listener listener_;
};

/// `Server::serve_one`, for one test. `on_listening` may pause the watchdog for the wait.
Report run_server(const Benchmark& benchmark, const Setup& setup, Watchdog& watchdog,
                  const std::function<void(const Listener&)>& on_listening);

}  // namespace heddle::app
