/// Results for people.
#pragma once

#include <string>

#include "measure/report.hpp"

namespace heddle::app {

/// Columns have fixed widths, so that a client can print each row as it is measured.
std::string table_heading(const Report& report);
std::string table_row(const Report& report, const Result& result);
std::string table(const Report& report);

}  // namespace heddle::app
