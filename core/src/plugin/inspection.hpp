// Asks a provider about itself, through its inspection extension. Each call throws `Error`.
#pragma once

#include <vector>

#include "heddle/detail.hpp"
#include "heddle/provider.h"

namespace heddle::detail {

std::vector<Detail> describe_connection(const heddle_provider& provider, heddle_connection* connection);

}  // namespace heddle::detail
