// What the planned faults do.
#pragma once

#include <string>

#include "nic/nic.hpp"

namespace softnic {

/// Counts an attempt to create a resource. Returns the errno planned for it, or 0.
int planned_refusal(Nic& nic, const Context& context, Resource resource);

/// Counts a send WQE that succeeded, and raises the events of the faults that begin with it.
void count_wqe(Nic& nic, const Context& context);

/// Why no packet passes between the two, or nothing if packets do.
std::string find_obstacle(const Device& from, const Device& to, uint64_t packet = 0);

}  // namespace softnic
