#pragma once

#include <vector>

#include "client.hpp"

namespace blockstore {

struct LoadOptions {
  std::vector<std::uint64_t> sizes = {4 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10, 128 << 10, 256 << 10, 512 << 10};
  std::uint64_t offset = 0;
  std::uint64_t working_set = 64 << 20;
  std::size_t depth = 32;
  double seconds = 0.1;  ///< At least, for each direction. Laps of the working set are never cut short.
  unsigned rounds = 5;
  /// A shell command that starts a client of `heddle bw`, to which the options for the same work are added.
  std::string against;
};

/// In bytes a second.
struct Rates {
  double write = 0;
  double read = 0;
};

/// Writes new data over the working set, lap after lap, and then reads it likewise. As a read ends, the first word of
/// each 4 KiB and its last word must be those last written. Once the clock has stopped, so must every byte.
heddle::Task<Rates> write_and_read(Client& client, heddle::MutableBytes memory, std::size_t block,
                                   const LoadOptions& options);

/// Runs that and `heddle bw` in alternating rounds, and prints the medians.
void report_load(const heddle::Context& context, heddle::Worker& worker, Client& client, const LoadOptions& options);

}  // namespace blockstore
