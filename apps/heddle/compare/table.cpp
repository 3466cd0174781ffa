#include "compare/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "common/text.hpp"
#include "compare/phrases.hpp"
#include "output/words.hpp"

namespace heddle::app {

namespace {

using Row = std::vector<std::string>;

std::string spread_cell(const Entrant& entrant, Metric metric, std::size_t index) {
  if (entrant.rounds(metric).size() < 2) return "-";
  const Spread spread = spread_of(entrant, metric, index).value();
  const double width = figure_of(*spread.high, metric) - figure_of(*spread.low, metric);
  return fmt::format("{:.0f}%", 100 * width / figure_of(*spread.median, metric));
}

Row comparison_row(const Comparison& comparison, const Entrant& entrant, std::size_t index) {
  const Report& run = entrant.first();
  const Result& result = *spread_of(entrant, Metric::latency, index).value().median;
  const Latency latency = result.latency.value_or(Latency{});
  const Result* stream = spread_of(entrant, Metric::bandwidth, index).value_or(Spread{}).median;
  const CacheCounts* cache = stream && stream->cache ? &*stream->cache : nullptr;
  return {size_text(result.bytes),
          run.provider,
          run.path,
          run.device,
          fmt::format("{:.2f}", microseconds(latency.p50)),
          spread_cell(entrant, Metric::latency, index),
          fmt::format("{:.2f}", microseconds(latency.p99)),
          stream ? rate_text(stream->bytes_per_second(), comparison.in_gigabits) : "-",
          spread_cell(entrant, Metric::bandwidth, index),
          stream ? fmt::format("{:.1f}", stream->messages_per_second()) : "-",
          cache ? std::to_string(cache->hits) : "-",
          cache ? std::to_string(cache->misses) : "-",
          remarks(run, stream ? *stream : result)};
}

/// Names, in the three cells after the first, go to the left and numbers to the right. The last cell is a remark, and
/// an empty row a gap.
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

std::string side_by_side(const Comparison& comparison) {
  std::string text = subject_of(comparison) + "\n";
  for (const std::string& sentence : method_of(comparison)) text += sentence + "\n";
  if (comparison.rounds > 1) text += "The spread is from the lowest round to the highest, as a share of the median.\n";
  std::vector<Row> rows{{"size", "provider", "path", "device", "p50 us", "spread", "p99 us",
                         std::string(bandwidth_unit(comparison)), "spread", "messages/s", "hits", "misses", ""}};
  for (std::size_t index = 0; index < sizes_of(comparison).size(); ++index) {
    if (index > 0 && comparison.entrants.size() > 1) rows.emplace_back();
    for (const Entrant& entrant : comparison.entrants) rows.push_back(comparison_row(comparison, entrant, index));
  }
  text += "\n" + align(rows);
  for (const Entrant& entrant : comparison.entrants) {
    const std::string rails = rails_sentence(entrant.widest());
    if (!rails.empty()) text += fmt::format("{}: {}\n", entrant.contender.label(), rails);
  }
  if (std::ranges::any_of(comparison.entrants, [](const Entrant& it) { return it.first().emulated; })) {
    text += fmt::format("\n{}", emulation_warning);
  }
  return text;
}

std::string winners_table(const Comparison& comparison) {
  if (!winner_of(comparison, Metric::latency, 0)) return fmt::format("\n{}\n", no_winner);
  std::vector<Row> rows{{"size", "best latency", "  best bandwidth"}};
  bool has_overlap = false;
  for (const std::uint64_t size : sizes_of(comparison)) {
    Row row{size_text(size)};
    for (const Metric metric : both_metrics) {
      const std::optional<Winner> winner = winner_of(comparison, metric, rows.size() - 1);
      const std::string caveat = winner ? caveat_of(*winner) : "";
      row.push_back(winner ? winner->entrant->contender.label() + (caveat.empty() ? "" : ", " + caveat) : "-");
      has_overlap = has_overlap || caveat.starts_with("overlaps");
    }
    row.back() = fmt::format("  {}", row.back());
    rows.push_back(std::move(row));
  }
  return "\n" + align(rows) + (has_overlap ? "\nWhere spreads overlap, the lead may be chance.\n" : "");
}

std::string list(std::string_view title, const std::vector<Exclusion>& exclusions) {
  std::string text = exclusions.empty() ? "" : fmt::format("\n{}:\n", title);
  for (const Exclusion& exclusion : exclusions)
    text += fmt::format("  {}: {}\n", exclusion.contender.label(), exclusion.reason);
  return text;
}

}  // namespace

std::string table(const Comparison& comparison) {
  const std::string results =
      comparison.entrants.empty() ? "No provider has results.\n" : side_by_side(comparison) + winners_table(comparison);
  return printable(results + list("Skipped", comparison.skipped) + list("Failed", comparison.failed));
}

}  // namespace heddle::app
