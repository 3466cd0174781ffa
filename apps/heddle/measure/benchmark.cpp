#include "measure/benchmark.hpp"

#include <fmt/core.h>

namespace heddle::app {

std::optional<std::string> Benchmark::reason_to_refuse(const Plan& plan, Role role, std::uint64_t max_memory) const {
  if (!streams && plan.buffers != Buffers::reuse && plan.buffers != Buffers::device) {
    return fmt::format("{} always reuses its buffers. Use `heddle bw` for --buffers {}", name, name_of(plan.buffers));
  }
  if (!streams && plan.working_set != 0) {
    return fmt::format("{} always reuses its buffers. Use `heddle bw` for --working-set", name);
  }
  if (!streams && (plan.bidirectional || plan.connections != 1 || plan.depth > 1)) {
    return fmt::format("{} makes one transfer at a time. Use `heddle bw` for -b and -q", name);
  }
  return app::reason_to_refuse(plan, layouts(plan, role), max_memory);
}

}  // namespace heddle::app
