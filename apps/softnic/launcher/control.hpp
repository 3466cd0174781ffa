// The launcher's side of common/control.hpp.
#pragma once

#include <string>
#include <string_view>

#include "nic/nic.hpp"

namespace softnic {

/// Carries a request out, and gives its answer. Throws std::invalid_argument.
std::string run_control_request(Nic& nic, pid_t process, MessageKind kind, std::string_view request);

}  // namespace softnic
