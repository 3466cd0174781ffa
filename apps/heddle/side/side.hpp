#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "measure/benchmark.hpp"
#include "process/child.hpp"
#include "side/job.hpp"

namespace heddle::app {

/// A job in a process of its own, so that a provider which crashes or hangs there harms nothing here.
class Side {
 public:
  explicit Side(const Job& job);

  /// Waits for the next answer, which the side's own watchdog bounds. Throws `Error` if the side failed or died.
  Answer next();
  /// Takes the last answer, and requires a clean exit.
  Answer finish() { return finish_within(LineStream::forever); }
  Answer finish_within(double seconds);

  /// For a server: runs its client, then requires that the server ends well too. If the client fails, the error gains
  /// what happened to the server.
  Report serve_while(const std::function<Report()>& client);

  [[nodiscard]] const LineStream& stream() { return child_.stream(); }

 private:
  Answer next_within(double seconds);
  [[nodiscard]] Error describe_end();

  std::string name_;
  double timeout_;
  Child child_;
};

/// The hidden subcommand that a `Side` runs.
Command side_command(std::vector<const Benchmark*> benchmarks);

}  // namespace heddle::app
