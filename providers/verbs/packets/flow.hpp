// Turns a rule into the attribute and specifications of ibv_create_flow.
#pragma once

#include "heddle/provider_packets.h"
#include "packets/link.hpp"

namespace heddle::verbs::packets {

/// Throws `Failure`.
Handle<ibv_flow> create_flow(const Link& link, ibv_qp& pair, const heddle_rule_spec& rule);

}  // namespace heddle::verbs::packets
