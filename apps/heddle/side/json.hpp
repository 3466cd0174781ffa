#pragma once

#include "measure/json.hpp"
#include "side/job.hpp"

namespace heddle::app {

void to_json(Json& json, const Job& job);
void from_json(const Json& json, Job& job);
void to_json(Json& json, const Answer& answer);
void from_json(const Json& json, Answer& answer);

}  // namespace heddle::app
