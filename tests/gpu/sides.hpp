// Two connected processes whose buffers are all device memory.
#pragma once

#include <cstdlib>

#include "conformance/side.hpp"
#include "support/soft_gpu.hpp"

namespace heddle::test {

inline const Overrides staged = {{"memory.direct", "off"}};

/// For a case that has to steer the GPU, or to see into it.
inline doctest::skip needs_soft_gpu() { return !soft_gpu::is_present(); }

inline void run_on_gpus(const Script& server, const Script& client, const Overrides& overrides = {}) {
  const auto on_device = [](const Script& script) {
    return [&script](Side& side) {
      side.on_device.emplace(side.context);
      script(side);
    };
  };
  run_pair(on_device(server), on_device(client), overrides);
}

inline void run_both_on_gpus(const Script& script, const Overrides& overrides = {}) {
  run_on_gpus(script, script, overrides);
}

}  // namespace heddle::test
