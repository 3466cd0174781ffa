// The agents that are part of the driver's own program.
#pragma once

#include "agents/agent.hpp"

namespace heddle::versus {

/// Takes the provider that it must come to use, "calls" or "messages" for what carries a request, and then settings as
/// KEY=VALUE. Describes itself by the sizes after which its protocol changes: "NAME SIZE ...".
void heddle_agent(Agent& agent, std::span<char*> arguments);

/// Takes "line", "ring", "pipeline" or "read".
void bare_agent(Agent& agent, std::span<char*> arguments);

void socket_agent(Agent& agent, std::span<char*> arguments);

}  // namespace heddle::versus
