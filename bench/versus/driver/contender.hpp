#pragma once

#include <memory>

#include "agents/trial.hpp"
#include "driver/cpu_pair.hpp"
#include "driver/process.hpp"

namespace heddle::versus {

/// Something that runs trials between two CPUs. Its calls throw if it fails or falls silent.
class Contender {
 public:
  virtual ~Contender() = default;
  /// Comes first, and returns what its agent says of itself. Until then, many may be starting at once.
  virtual std::string connect() { return {}; }
  virtual Timing run(const Trial& trial) = 0;
};

/// Two agents, which stay connected between trials. The role goes after `program`, and `arguments` after that.
std::unique_ptr<Contender> start_agents(Words program, const Words& arguments, const Words& environment, CpuPair cpus);

// Stock programs, started for each trial. They cannot tell the latency of a cache line.
std::unique_ptr<Contender> ucx_perftest(const std::string& program, const Words& environment, CpuPair cpus);

}  // namespace heddle::versus
