// Runs the rounds of one row.
#pragma once

#include <map>

#include "driver/field.hpp"
#include "driver/statistics.hpp"

namespace heddle::versus {

/// All the timings at one size.
struct Heat {
  Series ours;
  std::vector<Series> rivals;
  std::vector<Series> references;
};

struct Results {
  std::map<std::size_t, Heat> heats;              ///< By size.
  std::map<std::size_t, std::string> thresholds;  ///< By the last size before the change. It and the next have heats.
};

/// Throws if Heddle or a rival fails.
Results race(const Row& row, const Options& options, const std::vector<Entrant>& field);

}  // namespace heddle::versus
