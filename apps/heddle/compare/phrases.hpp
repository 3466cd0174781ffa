/// What the table and the page say in the same way.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compare/ranking.hpp"

namespace heddle::app {

/// Microseconds for latency. For bandwidth, megabytes or gigabits a second.
double in_shown_unit(const Result& result, Metric metric, const Comparison& comparison);
std::string_view bandwidth_unit(const Comparison& comparison);

/// These two need an entrant. "send from a to b".
std::string subject_of(const Comparison& comparison);
/// Sentences on what the figures are.
std::vector<std::string> method_of(const Comparison& comparison);

/// Why the winner's lead may mean little. Empty if it is clear.
std::string caveat_of(const Winner& winner);
inline constexpr std::string_view no_winner = "No provider is named best: those that ran are emulated, or failed.";

/// A line for each finding, and last the outcome.
std::vector<std::string> findings_of(const BaselineCheck& baseline_check);

}  // namespace heddle::app
