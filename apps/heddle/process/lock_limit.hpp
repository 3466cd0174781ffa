#pragma once

#include <cstdint>

namespace heddle::app {

/// How many bytes this process may pin. `UINT64_MAX` if it has no limit, or is exempt from it.
std::uint64_t lock_limit();

}  // namespace heddle::app
