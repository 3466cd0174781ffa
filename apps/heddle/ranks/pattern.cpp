#include "ranks/pattern.hpp"

#include <fmt/core.h>

#include <array>

#include "common/text.hpp"

namespace heddle::app {

namespace {

constexpr auto pattern_names = std::to_array<std::string_view>({"pairs", "incast", "alltoall"});

}  // namespace

std::string_view name_of(Pattern pattern) { return pattern_names.at(static_cast<std::size_t>(pattern)); }

Pattern parse_pattern(std::string_view text) {
  for (const Pattern pattern : {Pattern::pairs, Pattern::incast, Pattern::alltoall}) {
    if (name_of(pattern) == text) return pattern;
  }
  throw_usage("expected pairs, incast or alltoall");
}

std::optional<std::string> reason_to_refuse(Pattern pattern, unsigned ranks) {
  // Every rank gets every result.
  const unsigned most = pattern == Pattern::alltoall ? 256 : 1024;
  if (ranks < 2 || ranks > most) {
    return fmt::format("--pattern {} takes 2 to {} ranks, not {}", name_of(pattern), most, ranks);
  }
  if (pattern == Pattern::pairs && ranks % 2 != 0) {
    return fmt::format("--pattern pairs takes an even number of ranks, not {}", ranks);
  }
  return std::nullopt;
}

unsigned steps_of(Pattern pattern, unsigned ranks) { return pattern == Pattern::alltoall ? ranks - 1 : 1; }

std::optional<unsigned> server_of(Pattern pattern, unsigned ranks, unsigned step, unsigned rank) {
  if (pattern == Pattern::alltoall) return (rank + step + 1) % ranks;
  if (is_server(pattern, ranks, rank)) return std::nullopt;
  return pattern == Pattern::pairs ? rank + ranks / 2 : 0;
}

bool is_server(Pattern pattern, unsigned ranks, unsigned rank) {
  return pattern == Pattern::alltoall || (pattern == Pattern::pairs ? rank >= ranks / 2 : rank == 0);
}

}  // namespace heddle::app
