/// Who sends to whom. A pattern has steps, and the pairs of a step run at once.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace heddle::app {

enum class Pattern {
  pairs,     ///< The first half of the ranks to the second.
  incast,    ///< All to rank 0.
  alltoall,  ///< In step k, each to the rank k places on.
};

std::string_view name_of(Pattern pattern);
/// Throws `Error`.
Pattern parse_pattern(std::string_view text);

/// Why it cannot run on so many ranks, or nothing if it can.
std::optional<std::string> reason_to_refuse(Pattern pattern, unsigned ranks);
unsigned steps_of(Pattern pattern, unsigned ranks);
/// Nothing if the rank is nobody's client in that step.
std::optional<unsigned> server_of(Pattern pattern, unsigned ranks, unsigned step, unsigned rank);
bool is_server(Pattern pattern, unsigned ranks, unsigned rank);

}  // namespace heddle::app
