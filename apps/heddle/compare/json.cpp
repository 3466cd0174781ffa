#include "compare/json.hpp"

#include "compare/ranking.hpp"

namespace heddle::app {

namespace {

/// A report whose results are each size's median round, with the figure of every round beside them.
Json median_run(const Entrant& entrant, Metric metric) {
  Json run = entrant.rounds(metric).front();
  for (std::size_t index = 0; index < run["results"].size(); ++index) {
    Json& result = run["results"][index] = *spread_of(entrant, metric, index).value().median;
    for (const Report& round : entrant.rounds(metric))
      result["rounds"].push_back(figure_of(round.results[index], metric));
  }
  return run;
}

Json winners_list(const Comparison& comparison) {
  Json winners = Json::array();
  for (const std::uint64_t size : sizes_of(comparison)) {
    Json entry = {{"bytes", size}};
    for (const Metric metric : both_metrics) {
      Json& cell = entry[std::string(name_of(metric))];
      const std::optional<Winner> winner = winner_of(comparison, metric, winners.size());
      if (!winner) continue;
      cell = winner->entrant->contender;
      cell["clear"] = winner->rivals > 0 && winner->has_spread && winner->overlaps.empty();
      cell["overlaps"] = Json::array();
      for (const Entrant* rival : winner->overlaps) cell["overlaps"].push_back(rival->contender);
    }
    winners.push_back(entry);
  }
  return winners;
}

}  // namespace

void to_json(Json& json, const Contender& contender) {
  json = {{"provider", contender.provider}};
  if (!contender.path.empty()) json["path"] = contender.path;
}

void to_json(Json& json, const Exclusion& exclusion) {
  json = exclusion.contender;
  json["reason"] = exclusion.reason;
}

void to_json(Json& json, const Regression& regression) {
  json = regression.contender;
  json.update({{"metric", name_of(regression.metric)},
               {"bytes", regression.bytes},
               {"before", regression.before},
               {"now", regression.now},
               {"percent", regression.percent}});
}

void to_json(Json& json, const BaselineCheck& baseline_check) {
  json = {{"passed", baseline_check.passed()},   {"tolerance", baseline_check.tolerance},
          {"compared", baseline_check.compared}, {"regressions", baseline_check.regressions},
          {"missing", baseline_check.missing},   {"notes", baseline_check.notes}};
}

void to_json(Json& json, const Comparison& comparison) {
  Json runs = Json::array();
  for (const Entrant& entrant : comparison.entrants) {
    for (const Metric metric : both_metrics) {
      if (!entrant.rounds(metric).empty()) runs.push_back(median_run(entrant, metric));
    }
  }
  json = {{"schema", schema},
          {"runs", runs},
          {"skipped", comparison.skipped},
          {"failed", comparison.failed},
          {"best", winners_list(comparison)},
          {"rounds", comparison.rounds},
          {"interrupted", comparison.interrupted},
          {"started", comparison.started},
          {"client", facts_object(comparison.client)}};
  if (!comparison.server.empty()) json["server"] = facts_object(comparison.server);
  if (comparison.baseline_check) json["baseline"] = *comparison.baseline_check;
}

void to_json(Json& json, const Request& request) {
  json = {{"provider", request.contender.provider},
          {"path", request.contender.path},
          {"test", request.test},
          {"one_port", request.needs_one_port}};
}

void from_json(const Json& json, Request& request) {
  json.at("provider").get_to(request.contender.provider);
  json.at("path").get_to(request.contender.path);
  json.at("test").get_to(request.test);
  json.at("one_port").get_to(request.needs_one_port);
}

Json facts_object(const HostFacts& facts) {
  Json object = Json::object();
  for (const auto& [name, value] : facts) object[name] = value;
  return object;
}

}  // namespace heddle::app
