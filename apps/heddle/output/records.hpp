/// Results as the cells of CSV. The names and units are those of the JSON.
#pragma once

#include <string>
#include <vector>

#include "measure/report.hpp"

namespace heddle::app {

std::vector<std::string> record_names();
std::vector<std::string> record_of(const Report& report, const Result& result);

}  // namespace heddle::app
