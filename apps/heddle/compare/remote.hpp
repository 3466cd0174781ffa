/// The conversation between a compare server and its client. It always runs over `tcp`, so that it keeps working
/// whatever the provider under test does, and needs the secret as any connection does.
#pragma once

#include <functional>
#include <string>

#include "compare/comparison.hpp"
#include "compare/survey.hpp"
#include "heddle/worker.hpp"
#include "measure/setup.hpp"
#include "side/job.hpp"

namespace heddle::app {

/// The server has answered, but starts no side. `Code::provider_unavailable` means that it skips the contender.
struct NoRemoteSide : Error {
  using Error::Error;
};

/// Whether a dial reached a listener, which then turned its greeting down.
bool was_turned_down(const Error& error);

class CompareClient {
 public:
  /// Throws `Error`.
  explicit CompareClient(const Setup& setup);

  /// Throws `Error` unless a compare server answers.
  void greet();
  /// Runs a client process against a side that the server starts for it. Throws `Error`.
  Report run(const Contender& contender, const Plan& plan);

  /// As the server last gave them.
  [[nodiscard]] const HostFacts& server_facts() const { return server_facts_; }

 private:
  /// The side lasts no longer than `connection`.
  struct RemoteSide {
    Endpoint connection;
    Answer answer;
  };

  RemoteSide request_side(const Request& request);
  void release(Endpoint& connection) const;

  Setup setup_;
  Worker worker_;
  HostFacts server_facts_;
  bool needs_one_port_ = false;  ///< A side's own port was out of reach.
};

/// Starts a fresh side for each request, one at a time.
class CompareServer {
 public:
  /// Throws `Error` if it cannot listen, or has no provider.
  explicit CompareServer(const Setup& setup);

  /// For a client to dial.
  [[nodiscard]] const std::string& address() const { return address_; }

  /// Until `stop`, which any thread may call. If it `is_quiet`, it leaves the news of each run to its client.
  void serve(bool is_quiet);
  void stop();

 private:
  void listen();
  void serve_client(Endpoint client, bool is_quiet);
  void run_side(Endpoint& client, const Request& request, const std::function<void(const Answer&)>& on_started);

  Setup setup_;
  Worker worker_;
  Listener listener_;
  std::string address_;
  Survey survey_;
  bool is_stopped_ = false;
};

/// Runs one until the process is stopped.
void serve_comparisons(const Setup& setup);

}  // namespace heddle::app
