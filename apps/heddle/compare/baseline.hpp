#pragma once

#include <string>
#include <vector>

#include "compare/rounds.hpp"
#include "compare/saved.hpp"

namespace heddle::app {

/// Earlier results that a contest must not fall behind.
class Baseline {
 public:
  /// Throws the `Error` for bad usage if the file is unusable, or has nothing that the contest will measure.
  Baseline(const std::string& file, const Contest& contest);

  [[nodiscard]] Judgement judge(const Comparison& comparison, double tolerance) const;

 private:
  std::vector<SavedRun> runs_;      ///< With the figures that the contest should match.
  std::vector<std::string> notes_;  ///< On the others.
};

}  // namespace heddle::app
