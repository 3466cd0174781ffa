// Tries on a device what the provider and the software NIC assume of hardware.
#pragma once

#include <string_view>

#include "heddle/provider.h"

namespace heddle::verbs::assumptions {

/// Examining a device under this variant, as "verbs:assumptions", runs these checks in place of the usual steps.
inline constexpr std::string_view variant = "assumptions";

/// Visits one finding for each assumption, by its name in docs/softnic.md. Every queue pair is connected to its own
/// port. Throws `Failure` if the device is not usable.
void examine(const heddle_open_params& params, heddle_finding_visitor visit, void* visitor);

}  // namespace heddle::verbs::assumptions
