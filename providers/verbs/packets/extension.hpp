#pragma once

#include "heddle/provider_packets.h"

namespace heddle::verbs::packets {

const heddle_packets& table() noexcept;

}  // namespace heddle::verbs::packets
