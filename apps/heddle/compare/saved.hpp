/// Results that `--json` has saved. Every later release must read them, so this reader takes only what it needs, and
/// shares nothing with the messages between processes, which may change.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compare/comparison.hpp"

namespace heddle::app {

struct SavedFigure {
  std::uint64_t bytes = 0;
  double figure = 0;  ///< As `figure_of` gives it.
};

/// Figures that were measured alike. It has at least one.
struct SavedRun {
  Contender contender;
  Metric metric = Metric::latency;
  std::string options_text;  ///< As `planned_options_text` gives it.
  bool emulated = false;
  bool encrypted = false;
  std::string device;
  std::string rails;  ///< How many were in use.
  std::string hosts;  ///< "CLIENT to SERVER".
  std::vector<SavedFigure> figures;
};

/// Throws the `Error` for bad usage if the file cannot be read, or is not such results.
std::vector<SavedRun> read_saved(const std::string& file);

/// All that must be the same for two figures of one size to be compared, in words.
std::string planned_options_text(const Plan& plan);

}  // namespace heddle::app
