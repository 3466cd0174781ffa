#pragma once

#include <span>

#include "compare/comparison.hpp"
#include "compare/survey.hpp"
#include "measure/setup.hpp"

namespace heddle::app {

/// How every contender is run.
struct ComparePlan {
  Plan latency;
  Plan bandwidth;
  Setup setup;                   ///< With no host, both sides run here.
  std::vector<int> server_cpus;  ///< If they do.
};

/// Runs `comparison.rounds` rounds, or until Ctrl-C, and adds each contender's results or why it has none.
void run_rounds(const ComparePlan& compare_plan, const Survey& survey, Comparison& comparison);

}  // namespace heddle::app
