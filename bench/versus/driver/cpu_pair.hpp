#pragma once

#include <vector>

#include "process/cpus.hpp"

namespace heddle::versus {

struct CpuPair {
  /// On different cores if it can. The same CPU twice if there is no other.
  static CpuPair choose() {
    Settings unused;
    const std::vector<int> cpus = app::place_threads(unused, 2);
    return cpus.empty() ? CpuPair{} : CpuPair{cpus[0], cpus[1]};
  }

  int client = -1;
  int server = -1;
};

}  // namespace heddle::versus
