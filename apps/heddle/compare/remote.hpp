#pragma once

#include "compare/comparison.hpp"
#include "compare/survey.hpp"
#include "compare/tcp.hpp"
#include "measure/setup.hpp"
#include "process/line_stream.hpp"
#include "side/job.hpp"

namespace heddle::app {

/// A side that a compare server runs for us. It is ended when `connection` closes.
struct RemoteSide {
  LineStream connection;
  /// Its port, or why there is none. `Code::provider_unavailable` means that the server skips this contender.
  Answer answer;
  HostFacts host;
};

/// Throws `Error` if the server cannot be reached or makes no sense.
RemoteSide request_side(const Request& request, const Setup& setup);

/// Starts a fresh side for each request, one at a time.
class CompareServer {
 public:
  /// Throws `Error` if it cannot listen, or has no provider.
  explicit CompareServer(const Setup& setup);

  /// For a client to dial.
  [[nodiscard]] std::string address() const;

  /// Until `stop`, which any thread may call. If it `is_quiet`, it leaves the news of each run to its client.
  void serve(bool is_quiet);
  void stop() const { listener_.stop(); }

 private:
  Setup setup_;
  TcpListener listener_;
  Survey survey_;
};

/// Runs one until the process is stopped.
void serve_comparisons(const Setup& setup);

}  // namespace heddle::app
