#include "driver/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace heddle::versus {

namespace {

bool counts(const Timing& timing, Distance distance, double far) {
  // A stock program does not tell, so the other half of its pair decides.
  if (distance == Distance::any || timing.line_before == 0) return true;
  const auto [least, most] = std::minmax(timing.line_before, timing.line_after);
  return distance == Distance::near ? most < far : least >= far;
}

}  // namespace

Spread spread_of(std::vector<double> values) {
  std::ranges::sort(values);
  const auto at = [&](double fraction) {
    const double place = fraction * static_cast<double>(values.size() - 1);
    const double below = std::floor(place);
    return std::lerp(values[static_cast<std::size_t>(below)], values[static_cast<std::size_t>(std::ceil(place))],
                     place - below);
  };
  return {at(0.25), at(0.5), at(0.75)};
}

std::optional<Comparison> compare(const Series& ours, const Series& theirs, Distance distance, double far) {
  std::vector<double> our_times, their_times, lines, ratios;
  for (std::size_t round = 0; round < std::min(ours.rounds.size(), theirs.rounds.size()); ++round) {
    const Timing& our = ours.rounds[round];
    const Timing& their = theirs.rounds[round];
    if (!counts(our, distance, far) || !counts(their, distance, far)) continue;
    our_times.push_back(our.seconds);
    their_times.push_back(their.seconds);
    lines.push_back((our.line_before + our.line_after) / 2);
    ratios.push_back(our.seconds / their.seconds);
  }
  if (ratios.empty()) return std::nullopt;
  return Comparison{.rival = theirs.name,
                    .pairs = ratios.size(),
                    .ours = spread_of(our_times).median,
                    .theirs = spread_of(their_times).median,
                    .line = spread_of(lines).median,
                    .ratio = spread_of(ratios)};
}

std::optional<Comparison> compare_with_best(const Series& ours, const std::vector<Series>& rivals, Distance distance,
                                            double far) {
  std::optional<Comparison> worst;
  for (const Series& rival : rivals) {
    std::optional<Comparison> next = compare(ours, rival, distance, far);
    if (next && (!worst || next->ratio.median > worst->ratio.median)) worst = std::move(next);
  }
  return worst;
}

Spread inverse(Spread ratio) { return {1 / ratio.high, 1 / ratio.median, 1 / ratio.low}; }

}  // namespace heddle::versus
