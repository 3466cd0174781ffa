/// How a run's bytes divided over the rails.
#pragma once

#include <string>
#include <vector>

#include "heddle/endpoint.hpp"

namespace heddle::app {

/// One entry for each of this side's devices, summed over connections. `lanes` is not kept.
using RailTotals = std::vector<RailInfo>;

/// Adds those of other connections of the same side.
void add_rails(RailTotals& totals, const std::vector<RailInfo>& more);

/// Adds the other end's figures for the same connections, since a long send counts only at its receiver. Both ends see
/// a failure, so it is not counted twice.
void add_peers_rails(RailTotals& totals, const RailTotals& peers);

/// As the other side would name them.
RailTotals turned_round(RailTotals totals);

/// From 0 to 1, or 0 if nothing was striped.
double share_of(const RailInfo& rail, const RailTotals& totals);

/// Such as "mlx5_0/1 50.1%, mlx5_1/1 49.9% (2 failures)".
std::string shares_text(const RailTotals& totals);

}  // namespace heddle::app
