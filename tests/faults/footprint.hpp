#pragma once

#include <cstddef>

#include "faults/unruly/census.hpp"

namespace heddle::test {

/// What this process holds.
struct Footprint {
  static Footprint now();

  std::size_t descriptors = 0;
  std::size_t heap_bytes = 0;
  unruly::Census unruly;
};

}  // namespace heddle::test
