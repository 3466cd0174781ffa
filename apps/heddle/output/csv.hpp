#pragma once

#include <string>
#include <vector>

namespace heddle::app {

/// One record, with its line end. A cell that a spreadsheet would take for a formula gets a `'` in front.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace heddle::app
