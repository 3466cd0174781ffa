#include "compare/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "common/text.hpp"
#include "output/words.hpp"

namespace heddle::app {

namespace {

/// The two runs of one contender. It has no bandwidth run if that failed.
struct Entrant {
  const Report* latency = nullptr;
  const Report* bandwidth = nullptr;
};

std::vector<Entrant> entrants_of(const Comparison& comparison) {
  std::vector<Entrant> entrants;
  for (const Report& run : comparison.runs) {
    if (is_pingpong(run)) {
      entrants.push_back({.latency = &run});
    } else if (!entrants.empty()) {
      entrants.back().bandwidth = &run;
    }
  }
  return entrants;
}

using Row = std::vector<std::string>;

Row comparison_row(const Entrant& entrant, std::size_t index) {
  const Report& run = *entrant.latency;
  const Result& result = run.results.at(index);
  const Latency latency = result.latency.value_or(Latency{});
  const Result* stream = entrant.bandwidth ? &entrant.bandwidth->results.at(index) : nullptr;
  const CacheCounts* cache = stream && stream->cache ? &*stream->cache : nullptr;
  return {size_text(result.bytes),
          run.provider,
          run.path,
          run.device,
          fmt::format("{:.2f}", microseconds(latency.p50)),
          fmt::format("{:.2f}", microseconds(latency.p99)),
          stream ? fmt::format("{:.3f}", megabytes(stream->bytes_per_second())) : "-",
          stream ? fmt::format("{:.1f}", stream->messages_per_second()) : "-",
          cache ? std::to_string(cache->hits) : "-",
          cache ? std::to_string(cache->misses) : "-",
          remarks(run.emulated, result.verified)};
}

/// Names go to the left and numbers to the right. The last cell is a remark, and an empty row a gap.
std::string align(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t cell = 0; cell < row.size(); ++cell) widths[cell] = std::max(widths[cell], row[cell].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t cell = 0; cell + 1 < row.size(); ++cell) {
      const bool is_name = cell >= 1 && cell <= 3;
      const std::string padding(widths[cell] - row[cell].size(), ' ');
      text += "  " + (is_name ? row[cell] + padding : padding + row[cell]);
    }
    text += (row.empty() ? "" : row.back()) + "\n";
  }
  return text;
}

std::string side_by_side(const std::vector<Entrant>& entrants) {
  const Report& first = *entrants.front().latency;
  std::vector<Row> rows{
      {"size", "provider", "path", "device", "p50 us", "p99 us", "MB/s", "messages/s", "hits", "misses", ""}};
  for (std::size_t index = 0; index < first.results.size(); ++index) {
    if (index > 0 && entrants.size() > 1) rows.emplace_back();
    for (const Entrant& entrant : entrants) rows.push_back(comparison_row(entrant, index));
  }
  const auto streamed = std::find_if(entrants.begin(), entrants.end(), [](const Entrant& it) { return it.bandwidth; });
  const Report* stream = streamed == entrants.end() ? nullptr : streamed->bandwidth;
  const std::string manner =
      stream ? fmt::format(" at depth {}, buffers {}", stream->depth, name_of(stream->buffers)) : "";
  std::string text = fmt::format(
      "{} from {} to {}\nLatency is {}; rates and cache counts are from bw{}; 1 MB is 10^6 bytes.\n\n{}",
      name_of(first.op), first.client_host, first.server_host, latency_meaning(first.op), manner, align(rows));
  if (std::any_of(entrants.begin(), entrants.end(), [](const Entrant& it) { return it.latency->emulated; })) {
    text += fmt::format("\n{}", emulation_warning);
  }
  return text;
}

std::string list(std::string_view title, const std::vector<Absence>& absences) {
  std::string text = absences.empty() ? "" : fmt::format("\n{}:\n", title);
  for (const Absence& absence : absences) text += fmt::format("  {}: {}\n", absence.contender.label(), absence.reason);
  return text;
}

}  // namespace

std::string table(const Comparison& comparison) {
  const std::vector<Entrant> entrants = entrants_of(comparison);
  const std::string results = entrants.empty() ? "No provider has results.\n" : side_by_side(entrants);
  return printable(results + list("Skipped", comparison.skipped) + list("Failed", comparison.failed));
}

}  // namespace heddle::app
