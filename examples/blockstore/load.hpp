#pragma once

#include <cstdint>
#include <vector>

#include "client.hpp"

namespace blockstore {

struct Workload {
  std::uint64_t offset = 0;  ///< Where the client's buffer lies in the store. It is the working set.
  std::uint32_t block = 0;   ///< A multiple of 512.
  std::size_t depth = 0;
  double seconds = 0;  ///< At least, for each direction. Laps of the working set are never cut short.
  std::uint64_t seed = 0;
};

/// In bytes a second.
struct Rates {
  double write = 0;
  double read = 0;
};

/// Writes new data over the working set, lap after lap, and then reads it likewise. As a read ends, the first word of
/// each 4 KiB and its last word must be those last written. Once the clock has stopped, so must every byte.
Rates write_and_read(Client& client, const Workload& workload);

}  // namespace blockstore
