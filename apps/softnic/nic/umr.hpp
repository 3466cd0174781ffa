// Reading the UMR WQEs that bind and invalidate a type 2 memory window. Only the two forms that libmlx5 writes pass.
#pragma once

#include <cstdint>

#include "nic/objects.hpp"

namespace softnic {

struct Umr {
  uint32_t key = 0;     ///< The window's, before this.
  uint8_t variant = 0;  ///< The low byte of its key afterwards.
  bool binds = false;   ///< Otherwise it invalidates, and the rest is unused.
  uint32_t region_key = 0;
  Binding binding;
};

/// `body` is all that follows the control segment. Throws Malformed.
Umr parse_umr(const Qp& qp, uint32_t key, Bytes body);

}  // namespace softnic
