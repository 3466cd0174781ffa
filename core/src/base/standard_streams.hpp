// Descriptors 0 to 2 belong to the host program, which may close or redirect them at any time.
#pragma once

#include <string_view>

namespace heddle::detail {

/// Drops the text if descriptor 2 is not standard error now, or takes no more. Raises no signal, and keeps errno.
void write_to_standard_error(std::string_view text) noexcept;

}  // namespace heddle::detail
