#include "compare/ranking.hpp"

#include <algorithm>

namespace heddle::app {

namespace {

/// The lower, the better.
double cost_of(const Result* result, Metric metric) {
  return metric == Metric::latency ? figure_of(*result, metric) : -figure_of(*result, metric);
}

bool may_win(const Entrant& entrant, const Comparison& comparison) {
  return !entrant.first().emulated &&
         std::ranges::count(comparison.failed, entrant.contender, &Exclusion::contender) == 0;
}

}  // namespace

std::string_view name_of(Metric metric) { return metric == Metric::latency ? "latency" : "bandwidth"; }

double figure_of(const Result& result, Metric metric) {
  return metric == Metric::latency ? result.latency.value_or(Latency{}).p50 : result.messages_per_second();
}

std::optional<Spread> spread_of(const Entrant& entrant, Metric metric, std::size_t index) {
  std::vector<const Result*> rounds;
  for (const Report& round : entrant.rounds(metric)) rounds.push_back(&round.results.at(index));
  if (rounds.empty()) return std::nullopt;
  std::ranges::sort(rounds, {}, [metric](const Result* result) { return figure_of(*result, metric); });
  const std::size_t middle = (metric == Metric::latency ? rounds.size() : rounds.size() - 1) / 2;
  return Spread{rounds.front(), rounds[middle], rounds.back()};
}

std::optional<Winner> winner_of(const Comparison& comparison, Metric metric, std::size_t index) {
  struct Candidate {
    const Entrant* entrant;
    double best;
    double median;
    double worst;
  };
  std::vector<Candidate> candidates;
  bool has_spread = true;
  for (const Entrant& entrant : comparison.entrants) {
    const std::optional<Spread> spread = spread_of(entrant, metric, index);
    if (!spread || !may_win(entrant, comparison)) continue;
    const double low = cost_of(spread->low, metric);
    const double high = cost_of(spread->high, metric);
    candidates.push_back({&entrant, std::min(low, high), cost_of(spread->median, metric), std::max(low, high)});
    has_spread = has_spread && entrant.rounds(metric).size() > 1;
  }
  if (candidates.empty()) return std::nullopt;
  const Candidate& leader = *std::ranges::min_element(candidates, {}, &Candidate::median);
  Winner winner{.entrant = leader.entrant, .rivals = candidates.size() - 1, .has_spread = has_spread};
  for (const Candidate& rival : candidates) {
    if (&rival != &leader && rival.best <= leader.worst) winner.overlaps.push_back(rival.entrant);
  }
  return winner;
}

std::vector<std::uint64_t> sizes_of(const Comparison& comparison) {
  std::vector<std::uint64_t> sizes;
  if (comparison.entrants.empty()) return sizes;
  for (const Result& result : comparison.entrants.front().first().results) sizes.push_back(result.bytes);
  return sizes;
}

}  // namespace heddle::app
