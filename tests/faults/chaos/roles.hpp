// What the processes of a chaos run do. Each ends its process if it finds a fault.
#pragma once

#include <cstdint>

namespace heddle::test::chaos {

/// Returns after that many audits.
void run_server(unsigned rounds);
/// Returns when its connection has ended.
void run_client(std::uint32_t serial);

}  // namespace heddle::test::chaos
