#pragma once

#include <string>

#include "common/json.hpp"
#include "info/choice.hpp"
#include "info/rails.hpp"

namespace heddle::app::checkup {

Json devices_json(const Inventory& inventory);
Json rails_json(const std::vector<Rail>& rails);

/// All that `heddle info` says.
Json info_document(const Settings& settings, const Inventory& inventory, const std::vector<Rail>& rails,
                   const Choices& choices);

/// The same, for people.
std::string info_text(const Json& info, const std::vector<Rail>& rails);

}  // namespace heddle::app::checkup
