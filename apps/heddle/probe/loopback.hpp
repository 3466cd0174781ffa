/// The checks that any provider gets, through the public API.
#pragma once

#include <vector>

#include "heddle/context.hpp"

namespace heddle::app::checkup {

/// Has a worker on that device dial itself at 127.0.0.1, and returns what the connection uses. Throws `Error`.
std::vector<Detail> connect_to_self(const Context& context, const Device& device, double seconds);

/// The same, and then a verified send, put and get. It reports each step, and stops at the first that fails.
void transfer_to_self(const Context& context, const Device& device, double seconds, const FindingHandler& report);

/// Likewise for more sizes, and atomics. `rail` is named as "mlx5_0/1" is. With no name it uses rails.count of them at
/// once, and reports how the bytes divided.
void exercise_rails(const Context& context, const Device& rail, double seconds, const FindingHandler& report);

/// Has the card write and read the GPU's memory. It reports only the step that fails: "allocate", "register",
/// "connect" or "transfer". If the card has no name, it stops after the first.
void transfer_with_gpu(const Context& context, const Gpu& gpu, const Device& card, double seconds,
                       const FindingHandler& report);

}  // namespace heddle::app::checkup
