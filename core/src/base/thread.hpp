#pragma once

#include <functional>

namespace heddle::detail {

/// Starts a detached thread that takes none of the host program's signals, and does not compete with a caller that
/// polls at real-time priority or on a CPU of its own. Throws `std::system_error`.
void start_background_thread(const char* name, std::function<void()> body);

}  // namespace heddle::detail
