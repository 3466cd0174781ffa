#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace blockstore {

struct LoadOptions {
  std::string address;
  std::vector<std::uint64_t> sizes = {4 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10, 128 << 10, 256 << 10, 512 << 10};
  std::uint64_t offset = 0;
  std::uint64_t working_set = 64 << 20;
  std::size_t depth = 32;
  double seconds = 0.1;
  unsigned rounds = 5;
  /// A shell command that starts a client of `heddle bw`, to which the options for the same work are added.
  std::string against;
};

/// Runs the load and `heddle bw` in alternating rounds, and prints the medians.
void report_load(const LoadOptions& options);

}  // namespace blockstore
