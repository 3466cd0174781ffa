// The direct data path of ConnectX cards, which writes their queues and doorbells itself.
#pragma once

#include "table.hpp"

namespace heddle::verbs::mlx5 {

bool supports(const Device& device) noexcept;

/// Opens the path and runs its self-test. Throws `Failure`.
OpenPath open(const Setup& setup);

}  // namespace heddle::verbs::mlx5
