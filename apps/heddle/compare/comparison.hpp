#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "measure/report.hpp"

namespace heddle::app {

/// One way to run: a provider and, for verbs, one of its paths.
struct Contender {
  std::string provider;
  std::string path;

  bool operator==(const Contender&) const = default;
  [[nodiscard]] std::string label() const { return path.empty() ? provider : provider + " (" + path + ")"; }
};

/// Why a contender has no results, or no more.
struct Exclusion {
  Contender contender;
  std::string reason;
};

enum class Metric { latency, bandwidth };

/// A contender that has results: a report for each round of each test. It has at least one for latency.
struct Entrant {
  Contender contender;
  std::vector<Report> latency;
  std::vector<Report> bandwidth;

  [[nodiscard]] const std::vector<Report>& rounds(Metric metric) const {
    return metric == Metric::latency ? latency : bandwidth;
  }
  [[nodiscard]] const Report& first() const { return latency.front(); }
  /// The first round of the test that is likelier to have used several rails.
  [[nodiscard]] const Report& widest() const { return bandwidth.empty() ? first() : bandwidth.front(); }
};

/// What a reader needs to know of a host, as names and values.
using HostFacts = std::vector<std::pair<std::string, std::string>>;

/// One figure that is worse than the baseline's. Latencies are in nanoseconds, and rates in messages a second.
struct Regression {
  Contender contender;
  Metric metric = Metric::latency;
  std::uint64_t bytes = 0;
  double before = 0;
  double now = 0;
  double percent = 0;
};

/// How a comparison stands against a baseline.
struct BaselineCheck {
  double tolerance = 0;  ///< In percent.
  std::size_t compared = 0;
  std::vector<Regression> regressions;
  std::vector<Exclusion> missing;  ///< The baseline has them, and they should have run.
  std::vector<std::string> notes;  ///< What was not compared, or may not be comparable.

  [[nodiscard]] bool passed() const { return compared > 0 && regressions.empty() && missing.empty(); }
};

struct Comparison {
  std::vector<Entrant> entrants;
  std::vector<Exclusion> skipped;
  std::vector<Exclusion> failed;
  std::size_t rounds = 1;  ///< As many as were asked for.
  bool interrupted = false;
  bool in_gigabits = false;
  std::string started;
  HostFacts client;
  HostFacts server;  ///< Empty if both sides ran here.
  std::optional<BaselineCheck> baseline_check;
};

/// What a client asks of a compare server: one side for one run.
struct Request {
  Contender contender;
  std::string test;
  bool needs_one_port = false;  ///< The side must listen on the server's own port.
};

}  // namespace heddle::app
