#pragma once

#include <optional>
#include <string>
#include <vector>

#include "measure/report.hpp"
#include "output/printer.hpp"
#include "ranks/pattern.hpp"

namespace heddle::app {

struct Rank {
  unsigned number = 0;
  std::string host;
};

struct Pair {
  Rank client;
  Rank server;
  std::optional<Report> report;  ///< Nothing if it failed.
  std::string failure;
};

/// What a pattern has measured.
struct PatternOutcome {
  Pattern pattern = Pattern::pairs;
  unsigned ranks = 0;
  std::vector<Pair> pairs;
};

/// All of it, with the slowest pair of each size named.
std::string render(const PatternOutcome& outcome, Style style);

/// "rank 0 (node1) to rank 2 (node2)".
std::string label_of(const Pair& pair);

}  // namespace heddle::app
