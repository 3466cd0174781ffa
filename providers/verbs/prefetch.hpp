// A page that the device has not been told of stalls its queue pair for an interrupt and a fault, so it is told early.
#pragma once

#include "device.hpp"

namespace heddle::verbs {

/// For a registration on demand. Does not wait for the kernel, and ignores a refusal: the device then faults as it
/// goes.
void prefetch(const Registration& registration, bool writable) noexcept;

}  // namespace heddle::verbs
