// The portable data path, which posts and polls through libibverbs.
#pragma once

#include "table.hpp"

namespace heddle::verbs::generic {

const heddle_provider& table() noexcept;

/// Throws `Failure`.
OpenPath open(const Setup& setup);

}  // namespace heddle::verbs::generic
