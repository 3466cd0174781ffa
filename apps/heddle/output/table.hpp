/// Results for people.
#pragma once

#include <string>

#include "measure/report.hpp"

namespace heddle::app {

/// What was used, and what the figures mean.
std::string preamble(const Report& report, bool gbits);

/// Columns have fixed widths, so that a client can print each row as it is measured.
std::string table_heading(const Report& report, bool gbits);
std::string table_row(const Report& report, const Result& result, bool gbits);
/// How the bytes divided, if there were several rails.
std::string table_ending(const Report& report);

}  // namespace heddle::app
