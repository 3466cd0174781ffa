#include "memory/context_memory.hpp"

namespace heddle::detail {
namespace {

CacheLimits limits_from(const Tuning& tuning) noexcept {
  const CacheLimits host = CacheLimits::for_this_process();
  return {tuning.cache_budget == Tuning::automatic ? host.bytes : tuning.cache_budget,
          tuning.cache_entries == Tuning::automatic ? host.entries : tuning.cache_entries};
}

}  // namespace

ContextMemory::ContextMemory(const Tuning& tuning) noexcept
    : budget(limits_from(tuning)), pool(arenas, tuning.huge_pages, tuning.pool_spare) {}

}  // namespace heddle::detail
