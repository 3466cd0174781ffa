// Descriptors 0 to 2 belong to the host program, which may close or redirect them at any time.
#pragma once

#include <string_view>

namespace heddle::detail {

/// Gives each of them that is closed a placeholder, so that no later descriptor takes its number. Reading or writing a
/// placeholder fails, it closes on exec, and the program may close or replace it. Async-signal-safe, and keeps errno.
void reserve_standard_descriptors() noexcept;

/// Drops the text if descriptor 2 is not standard error now, or takes no more. Raises no signal, and keeps errno.
void write_to_standard_error(std::string_view text) noexcept;

}  // namespace heddle::detail
