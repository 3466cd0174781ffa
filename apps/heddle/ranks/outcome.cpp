#include "ranks/outcome.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "measure/json.hpp"
#include "output/csv.hpp"
#include "output/records.hpp"
#include "output/table.hpp"
#include "output/words.hpp"

namespace heddle::app {

namespace {

using Pairs = std::vector<const Pair*>;

Pairs measured_pairs(const PatternOutcome& outcome) {
  Pairs pairs;
  for (const Pair& pair : outcome.pairs) {
    if (pair.report) pairs.push_back(&pair);
  }
  return pairs;
}

std::size_t size_count(const Pairs& pairs) { return pairs.empty() ? 0 : pairs.front()->report->results.size(); }

/// By median latency, or by rate.
Pairs slowest_first(Pairs pairs, std::size_t size_index) {
  std::ranges::sort(pairs, {}, [size_index](const Pair* pair) {
    const Result& result = pair->report->results.at(size_index);
    return result.latency ? -result.latency->p50 : result.messages_per_second();
  });
  return pairs;
}

Json ranks_of(const Pair& pair) {
  return {{"ranks", {pair.client.number, pair.server.number}},
          {"hosts", Json::array({pair.client.host, pair.server.host})}};
}

std::string pattern_document(const PatternOutcome& outcome) {
  Json runs = Json::array();
  Json slowest = Json::array();
  Json failed = Json::array();
  for (const Pair& pair : outcome.pairs) {
    Json entry = pair.report ? Json(*pair.report) : Json{{"reason", pair.failure}};
    entry.update(ranks_of(pair));
    (pair.report ? runs : failed).push_back(std::move(entry));
  }
  const Pairs pairs = measured_pairs(outcome);
  for (std::size_t index = 0; index < size_count(pairs); ++index) {
    const Pair& pair = *slowest_first(pairs, index).front();
    slowest.push_back(pair.report->results[index]);
    slowest.back().update(ranks_of(pair));
  }
  return document({{"schema", schema},
                   {"pattern", name_of(outcome.pattern)},
                   {"ranks", outcome.ranks},
                   {"runs", runs},
                   {"slowest", slowest},
                   {"failed", failed}});
}

std::string pattern_records(const PatternOutcome& outcome) {
  const auto line = [](std::vector<std::string> cells, std::string client, std::string server) {
    cells.insert(cells.begin(), {std::move(client), std::move(server)});
    return csv_line(cells);
  };
  std::string text = line(record_names(), "client_rank", "server_rank");
  for (const Pair* pair : measured_pairs(outcome)) {
    for (const Result& result : pair->report->results) {
      text += line(record_of(*pair->report, result), std::to_string(pair->client.number),
                   std::to_string(pair->server.number));
    }
  }
  return text;
}

std::string figure_of(const Pair& pair, std::size_t size_index, bool gbits) {
  const Result& result = pair.report->results[size_index];
  return result.latency ? fmt::format("{:.3f}", microseconds(result.latency->p50))
                        : rate_text(result.bytes_per_second(), gbits);
}

/// Pairs on one host and pairs across hosts seldom use the same.
std::string preambles_of(const Pairs& pairs, bool gbits) {
  std::vector<std::pair<const Report*, std::size_t>> kinds;
  for (const Pair* pair : pairs) {
    const auto is_alike = [&](const auto& kind) {
      return kind.first->provider == pair->report->provider && kind.first->path == pair->report->path;
    };
    const auto found = std::ranges::find_if(kinds, is_alike);
    ++(found != kinds.end() ? *found : kinds.emplace_back(&*pair->report, 0)).second;
  }
  std::string text;
  for (const auto& [report, count] : kinds) {
    text += fmt::format("{} of {} pairs, the first with {}", count, pairs.size(), preamble(*report, gbits)) +
            table_ending(*report);
  }
  return text;
}

std::string pattern_table(const PatternOutcome& outcome, bool gbits) {
  const Pairs pairs = measured_pairs(outcome);
  if (pairs.empty()) return "No pair has results.\n";
  const Report& first = *pairs.front()->report;
  std::string text = fmt::format("{} {} on {} ranks, pattern {}\n{}", first.test, name_of(first.op), outcome.ranks,
                                 name_of(outcome.pattern), preambles_of(pairs, gbits));
  text += fmt::format("Figures are {} of one pair.\n{:>11} {:>12} {:>12} {:>12}  slowest pair\n",
                      is_pingpong(first) ? "the p50, in us," : fmt::format("the {}", rate_unit(gbits)), "bytes",
                      "fastest", "median", "slowest");
  for (std::size_t index = 0; index < size_count(pairs); ++index) {
    const Pairs sorted = slowest_first(pairs, index);
    const Pair& slowest = *sorted.front();
    text += fmt::format("{:>11} {:>12} {:>12} {:>12}  {}{}\n", first.results[index].bytes,
                        figure_of(*sorted.back(), index, gbits), figure_of(*sorted[sorted.size() / 2], index, gbits),
                        figure_of(slowest, index, gbits), label_of(slowest),
                        remarks(*slowest.report, slowest.report->results[index]));
  }
  return printable(text);
}

}  // namespace

std::string render(const PatternOutcome& outcome, Style style) {
  if (style.format == Format::json) return pattern_document(outcome);
  return style.format == Format::csv ? pattern_records(outcome) : pattern_table(outcome, style.gbits);
}

std::string label_of(const Pair& pair) {
  return fmt::format("rank {} ({}) to rank {} ({})", pair.client.number, pair.client.host, pair.server.number,
                     pair.server.host);
}

}  // namespace heddle::app
