#include "measure/gpu.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "common/text.hpp"

namespace heddle::app {

Gpu find_gpu(const Context& context, int index) {
  std::vector<Gpu> gpus;
  if (const Status listed = status_of([&] { gpus = context.gpus(); }); !listed.ok()) {
    throw Error(listed.code(), fmt::format("--buffers device needs a GPU: {}", listed.message()));
  }
  const auto found = std::ranges::find(gpus, index, &Gpu::index);
  if (found == gpus.end()) {
    throw Error(Code::provider_unavailable,
                fmt::format("there is no GPU {} for --gpu: this host has {}, numbered from 0", index, gpus.size()));
  }
  return *found;
}

Memory prefer_gpu(const Context& context, const Plan& plan, Role role, int index) {
  if (!plan.uses_gpu(role)) return {};
  return context.allocate(1, {.kind = MemoryKind::device, .gpu = find_gpu(context, index).index});
}

StagingMeter::StagingMeter(const Context& context, const Plan& plan, Role role, const GpuRuns* runs)
    : context_(plan.uses_gpu(role) ? &context : nullptr),
      runs_(runs),
      runs_ended_(runs ? runs->ended.load() : 0),
      staged_bytes_(context_ ? context.memory_counters().device_staged_bytes : 0) {}

GpuPath StagingMeter::path(std::uint64_t size) const {
  if (!context_ || size == 0) return GpuPath::none;
  if (context_->memory_counters().device_staged_bytes == staged_bytes_) return GpuPath::direct;
  const bool has_had_company = runs_ && runs_->begun - runs_ended_ > 1;
  return has_had_company ? GpuPath::unknown : GpuPath::staged;
}

}  // namespace heddle::app
