#pragma once

#include <string>
#include <string_view>

#include "heddle/device.hpp"

namespace heddle::app::checkup {

/// One line of printable ASCII. All else becomes '?', so that text from a device or peer cannot drive the terminal.
std::string plain(std::string_view text);

/// The library's errors give the cause, and may give a remedy in a further sentence. That replaces the finding's own.
Finding with_own_remedy(Finding finding);

/// The value of a detail, or nothing.
std::string detail_of(const Device& device, std::string_view name);

}  // namespace heddle::app::checkup
