// The agents that are part of the driver's own program.
#pragma once

#include "agents/agent.hpp"

namespace heddle::versus {

/// Takes settings as KEY=VALUE. Describes itself by the sizes after which its protocol changes: "NAME SIZE ...".
void heddle_agent(Agent& agent, std::span<char*> settings);

/// Takes "line", "ring", "pipeline" or "read".
void bare_agent(Agent& agent, std::span<char*> arguments);

}  // namespace heddle::versus
