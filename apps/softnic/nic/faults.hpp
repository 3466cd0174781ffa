// What faults do.
#pragma once

#include <string>

#include "nic/nic.hpp"

namespace softnic {

/// Counts an attempt to create a resource. Returns the errno planned for it, or 0.
int planned_refusal(Nic& nic, const Context& context, Resource resource);

/// Counts a send WQE that succeeded, and raises the events of the faults that begin with it.
void count_wqe(Nic& nic, const Context& context);

/// Raises its events too. Changes nothing if the device has that fault already.
void start_fault(Nic& nic, pid_t process, Device& device, Fault::Kind kind);

/// Ends those of the device's faults that have begun, and that concern its link.
void end_faults(Nic& nic, pid_t process, Device& device);

inline bool either_suffers(const Device& one, const Device& other, Fault::Kind kind) {
  return one.suffers(kind) || other.suffers(kind);
}

/// Why no packet passes between the two, or nothing if packets do.
std::string find_obstacle(const Device& from, const Device& to, uint64_t packet = 0);

}  // namespace softnic
