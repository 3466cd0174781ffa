#pragma once

#include "common/json.hpp"
#include "measure/plan.hpp"
#include "measure/report.hpp"
#include "measure/setup.hpp"

namespace heddle::app {

/// What a server tells its client of the GPU that the run uses. Its place in the host is left out.
struct ServerGpu {
  Gpu gpu;
};

/// What a server's thread tells its client at the end.
struct ServerRails {
  RailTotals rails;
};

void to_json(Json& json, const ServerGpu& server);
void from_json(const Json& json, ServerGpu& server);
void to_json(Json& json, const ServerRails& server);
void from_json(const Json& json, ServerRails& server);
void to_json(Json& json, const Result& result);
void from_json(const Json& json, Result& result);
void to_json(Json& json, const Report& report);
void from_json(const Json& json, Report& report);
void to_json(Json& json, const Plan& plan);
void from_json(const Json& json, Plan& plan);
void to_json(Json& json, const Greeting& greeting);
void from_json(const Json& json, Greeting& greeting);
void to_json(Json& json, const Setup& setup);
void from_json(const Json& json, Setup& setup);

}  // namespace heddle::app
