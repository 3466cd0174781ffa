#include "prefetch.hpp"

#include <algorithm>

namespace heddle::verbs {
namespace {

/// Memory that is paged on demand may be sparse, or larger than RAM. Beyond this, only resident pages are mapped.
constexpr std::uint64_t most_faulted_in = 64 << 20;
/// A range's length has 32 bits.
constexpr std::uint64_t longest_advice = std::uint64_t{1} << 31;

}  // namespace

void prefetch(const Registration& registration, bool writable) noexcept {
  const ibv_mr& region = *registration.region();
  ibv_advise_mr_advice advice = writable ? IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE : IBV_ADVISE_MR_ADVICE_PREFETCH;
  for (std::uint64_t done = 0; done < region.length; advice = IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) {
    const std::uint64_t length = std::min(region.length - done, done == 0 ? most_faulted_in : longest_advice);
    ibv_sge range{registration.remote_address + done, static_cast<std::uint32_t>(length), region.lkey};
    if (ibv_advise_mr(region.pd, advice, 0, &range, 1) != 0) return;
    done += length;
  }
}

}  // namespace heddle::verbs
