// Tries one step after another on a device, to find the first that fails.
#pragma once

#include "heddle/provider.h"

namespace heddle::verbs {

/// The `examine` of the inspection extension. Throws `Failure` if there is no such device.
void examine(const heddle_open_params& params, heddle_finding_visitor visit, void* visitor);

}  // namespace heddle::verbs
