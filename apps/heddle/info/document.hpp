#pragma once

#include <string>

#include "common/json.hpp"
#include "info/choice.hpp"
#include "info/gpus.hpp"
#include "info/rails.hpp"

namespace heddle::app::checkup {

Json devices_json(const Inventory& inventory);
Json rails_json(const std::vector<Rail>& rails);
/// The fields "gpus" and, if there is none, "no_gpu_reason".
Json gpu_fields(const GpuInventory& gpus);

/// All that `heddle info` says.
Json info_document(const Settings& settings, const Inventory& inventory, const std::vector<Rail>& rails,
                   const GpuInventory& gpus, const Choices& choices);

/// The same, for people.
std::string info_text(const Json& info, const std::vector<Rail>& rails, const GpuInventory& gpus);

}  // namespace heddle::app::checkup
