#pragma once

#include "compare/comparison.hpp"
#include "measure/json.hpp"

namespace heddle::app {

void to_json(Json& json, const Contender& contender);
void to_json(Json& json, const Exclusion& exclusion);
void to_json(Json& json, const Regression& regression);
void to_json(Json& json, const BaselineCheck& baseline_check);
void to_json(Json& json, const Comparison& comparison);
void to_json(Json& json, const Request& request);
void from_json(const Json& json, Request& request);

Json facts_object(const HostFacts& facts);

}  // namespace heddle::app
