/// From rounds to figures, and from those to the best contender. What is returned points into the comparison.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "compare/comparison.hpp"

namespace heddle::app {

inline constexpr std::array both_metrics{Metric::latency, Metric::bandwidth};

/// "latency" or "bandwidth".
std::string_view name_of(Metric metric);

/// What is ranked: the p50 in nanoseconds, or the messages a second, which unlike bytes also rank empty messages.
double figure_of(const Result& result, Metric metric);

/// One size over the rounds, ordered by figure.
struct Spread {
  const Result* low;
  const Result* median;  ///< The worse of the two in the middle, so that it is always a round that took place.
  const Result* high;
};

/// `index` is the size's place in the plan. Nothing if that test did not run.
std::optional<Spread> spread_of(const Entrant& entrant, Metric metric, std::size_t index);

struct Winner {
  const Entrant* entrant;
  std::size_t rivals;
  /// The rivals whose best round was no worse than the winner's worst.
  std::vector<const Entrant*> overlaps;
  /// Whether it and every rival ran more than once.
  bool has_spread;
};

/// By the median. No emulated or failed contender takes part, so there may be none.
std::optional<Winner> winner_of(const Comparison& comparison, Metric metric, std::size_t index);

/// In the order of the plan.
std::vector<std::uint64_t> sizes_of(const Comparison& comparison);

}  // namespace heddle::app
