#include "compare/csv.hpp"

#include <fmt/core.h>

#include <map>

#include "common/text.hpp"
#include "compare/phrases.hpp"
#include "output/csv.hpp"

namespace heddle::app {

namespace {

constexpr std::string_view sheet_columns =
    "status,provider,path,device,client,server,test,op,depth,buffers,bytes,rounds,iterations,seconds,"
    "messages_per_second,bytes_per_second,bytes_per_second_low,bytes_per_second_high,"
    "p50_ns,p50_ns_low,p50_ns_high,p99_ns,threads,connections,bidirectional,verified,best,note,working_set,encrypted,"
    "rails,gpu_path_client,gpu_path_server";

/// Cells by column. The others are empty.
using SheetRecord = std::map<std::string, std::string>;

std::string comparison_line(SheetRecord record) {
  std::vector<std::string> cells;
  for (const std::string& column : split(sheet_columns, ',')) cells.push_back(record[column]);
  return csv_line(cells);
}

SheetRecord measured_record(const Comparison& comparison, const Entrant& entrant, Metric metric, std::size_t index) {
  const auto cell = [](const auto& value) { return fmt::format("{}", value); };
  const Report& run = entrant.rounds(metric).front();
  const Spread spread = spread_of(entrant, metric, index).value();
  const Result& result = *spread.median;
  const std::optional<Winner> winner = winner_of(comparison, metric, index);
  const bool is_best = winner && winner->entrant == &entrant;
  SheetRecord record{{"status", run.emulated ? "emulated" : "measured"},
                     {"provider", run.provider},
                     {"path", run.path},
                     {"device", run.device},
                     {"client", run.client_host},
                     {"server", run.server_host},
                     {"test", run.test},
                     {"op", cell(name_of(run.op))},
                     {"depth", cell(run.depth)},
                     {"buffers", cell(name_of(run.buffers))},
                     {"bytes", cell(result.bytes)},
                     {"rounds", cell(entrant.rounds(metric).size())},
                     {"iterations", cell(result.iterations)},
                     {"seconds", cell(result.seconds)},
                     {"messages_per_second", cell(result.messages_per_second())},
                     {"bytes_per_second", cell(result.bytes_per_second())},
                     {"threads", cell(run.threads)},
                     {"connections", cell(run.connections)},
                     {"bidirectional", cell(run.bidirectional)},
                     {"verified", cell(result.verified)},
                     {"encrypted", cell(run.encrypted)},
                     {"rails", run.rail_count()},
                     {"best", cell(is_best)},
                     {"note", is_best ? caveat_of(*winner) : ""}};
  if (run.working_set != 0) record["working_set"] = cell(run.working_set);
  for (const Role role : both_roles) {
    if (const GpuPath path = result.gpu_path[role]; path != GpuPath::none)
      record[fmt::format("gpu_path_{}", name_of(role))] = name_of(path);
  }
  if (metric == Metric::latency) {
    record["p50_ns"] = cell(figure_of(result, metric));
    record["p50_ns_low"] = cell(figure_of(*spread.low, metric));
    record["p50_ns_high"] = cell(figure_of(*spread.high, metric));
    record["p99_ns"] = cell(result.latency.value_or(Latency{}).p99);
  } else {
    record["bytes_per_second_low"] = cell(spread.low->bytes_per_second());
    record["bytes_per_second_high"] = cell(spread.high->bytes_per_second());
  }
  return record;
}

std::string exclusion_lines(const std::string& status, const std::vector<Exclusion>& exclusions) {
  std::string text;
  for (const auto& [contender, reason] : exclusions) {
    text += comparison_line(
        {{"status", status}, {"provider", contender.provider}, {"path", contender.path}, {"note", reason}});
  }
  return text;
}

}  // namespace

std::string comparison_csv(const Comparison& comparison) {
  std::string text = csv_line(split(sheet_columns, ','));
  for (const Entrant& entrant : comparison.entrants) {
    for (const Metric metric : both_metrics) {
      if (entrant.rounds(metric).empty()) continue;
      for (std::size_t index = 0; index < entrant.first().results.size(); ++index) {
        text += comparison_line(measured_record(comparison, entrant, metric, index));
      }
    }
  }
  return text + exclusion_lines("skipped", comparison.skipped) + exclusion_lines("failed", comparison.failed);
}

}  // namespace heddle::app
