// Asks a provider about itself, through its inspection extension. Each call throws `Error`.
#pragma once

#include <vector>

#include "heddle/device.hpp"
#include "heddle/provider.h"

namespace heddle::detail {

std::vector<Detail> describe_connection(const heddle_provider& provider, heddle_connection* connection);
/// Only while `list_devices` visits it.
std::vector<Detail> describe_device(const heddle_provider& provider, const heddle_device* device);
void examine_device(const heddle_provider& provider, const heddle_open_params& params, const FindingHandler& report);

}  // namespace heddle::detail
