#pragma once

#include <string>

#include "common/json.hpp"
#include "info/choice.hpp"

namespace heddle::app::checkup {

/// All that `heddle info` says.
Json info_document(const Settings& settings, const Inventory& inventory, const Choices& choices);

/// The same, for people.
std::string info_text(const Json& info);

}  // namespace heddle::app::checkup
