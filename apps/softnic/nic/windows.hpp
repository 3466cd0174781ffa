// Binding and invalidating type 2 memory windows.
#pragma once

#include "nic/nic.hpp"
#include "nic/umr.hpp"

namespace softnic {

/// Carries out a UMR. One that fails changes nothing, and a note says why.
Status change_window(Nic& nic, const Qp& qp, const Umr& umr);

}  // namespace softnic
