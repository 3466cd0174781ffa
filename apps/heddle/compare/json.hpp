#pragma once

#include "compare/comparison.hpp"
#include "measure/json.hpp"

namespace heddle::app {

void to_json(Json& json, const Contender& contender);
void to_json(Json& json, const Absence& absence);
void to_json(Json& json, const Regression& regression);
void to_json(Json& json, const Judgement& judgement);
void to_json(Json& json, const Comparison& comparison);
void to_json(Json& json, const Request& request);
void from_json(const Json& json, Request& request);

Json facts_object(const HostFacts& facts);

}  // namespace heddle::app
