#pragma once

#include "driver/race.hpp"

namespace heddle::versus {

struct Report {
  std::string details;
  std::string summary;  ///< One line.
};

Report report_on(const Row& row, const Options& options, const Results& results);

}  // namespace heddle::versus
