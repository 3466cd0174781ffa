#pragma once

#include <string>
#include <vector>

#include "compare/rounds.hpp"
#include "compare/saved.hpp"

namespace heddle::app {

/// Earlier results that a comparison must not fall behind.
class Baseline {
 public:
  /// Throws the `Error` for bad usage if the file is unusable, or has nothing that the comparison will measure.
  Baseline(const std::string& file, const ComparePlan& compare_plan);

  [[nodiscard]] BaselineCheck judge(const Comparison& comparison, double tolerance) const;

 private:
  std::vector<SavedRun> runs_;      ///< With the figures that the comparison should match.
  std::vector<std::string> notes_;  ///< On the others.
};

}  // namespace heddle::app
