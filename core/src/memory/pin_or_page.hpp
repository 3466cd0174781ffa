#pragma once

#include "heddle/status.hpp"
#include "memory/cache.hpp"

namespace heddle::detail {

/// Calls `attempt` with 0, to pin, or with HEDDLE_ACCESS_ON_DEMAND, as `paging` says. A refusal is an `Error`.
template <class Attempt>
auto pin_or_page(Paging paging, const Attempt& attempt) {
  try {
    if (paging != Paging::all) return attempt(0);
  } catch (const Error&) {
    if (paging == Paging::none) throw;
  }
  return attempt(HEDDLE_ACCESS_ON_DEMAND);
}

}  // namespace heddle::detail
