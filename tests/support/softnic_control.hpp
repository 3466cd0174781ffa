// Faults and counts of the software NIC under which a test runs. docs/softnic.md describes them. Both calls throw.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "../../apps/softnic/common/control.hpp"

namespace heddle::test {

/// Starts "port_down", "lose_packets", "lose_acks", "delay_packets" or "fatal". "restore" ends all but the last.
using softnic::set_fault;

/// The payload that a device has sent and received, so far and in all processes.
inline std::uint64_t bytes_carried(std::string_view device) {
  return std::stoull(softnic::ask_launcher(softnic::MessageKind::count_bytes, device));
}

}  // namespace heddle::test
