#include "compare/json.hpp"

namespace heddle::app {

void to_json(Json& json, const Absence& absence) {
  json = {{"provider", absence.contender.provider}};
  if (!absence.contender.path.empty()) json["path"] = absence.contender.path;
  json["reason"] = absence.reason;
}

void to_json(Json& json, const Comparison& comparison) {
  json = {
      {"schema", schema}, {"runs", comparison.runs}, {"skipped", comparison.skipped}, {"failed", comparison.failed}};
}

void to_json(Json& json, const Request& request) {
  json = {{"provider", request.contender.provider}, {"path", request.contender.path}, {"test", request.test}};
}

void from_json(const Json& json, Request& request) {
  json.at("provider").get_to(request.contender.provider);
  json.at("path").get_to(request.contender.path);
  json.at("test").get_to(request.test);
}

}  // namespace heddle::app
