// From timings to ratios.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agents/trial.hpp"

namespace heddle::versus {

/// One contender's timings of one trial, a round each.
struct Series {
  std::string name;
  std::vector<Timing> rounds;
};

/// Which pairs count, by the latency of a cache line before and after both halves.
enum class Distance { any, near, far };

struct Spread {
  double low = 0;  ///< The lower quartile.
  double median = 0;
  double high = 0;
};

struct Comparison {
  std::string rival;
  std::size_t pairs = 0;
  double ours = 0;  ///< The median of the seconds for a message.
  double theirs = 0;
  double line = 0;
  Spread ratio;  ///< Of ours to theirs within a round: the lower, the better for us.
};

/// Interpolates between neighbours. There must be a value.
Spread spread_of(std::vector<double> values);

/// Nothing if no pair counts. A line that takes `far` seconds or more is far.
std::optional<Comparison> compare(const Series& ours, const Series& theirs, Distance distance = Distance::any,
                                  double far = 0);

/// The comparison that is worst for us.
std::optional<Comparison> compare_with_best(const Series& ours, const std::vector<Series>& rivals,
                                            Distance distance = Distance::any, double far = 0);

/// Turns a ratio of times into one of rates.
Spread inverse(Spread ratio);

}  // namespace heddle::versus
