#pragma once

#include <string>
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

/// Why a contender has no results.
struct Absence {
  Contender contender;
  std::string reason;
};

struct Comparison {
  std::vector<Report> runs;
  std::vector<Absence> skipped;
  std::vector<Absence> failed;
};

/// What a client asks of a compare server: one side for one run.
struct Request {
  Contender contender;
  std::string test;
};

}  // namespace heddle::app
