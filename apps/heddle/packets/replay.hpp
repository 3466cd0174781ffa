#pragma once

#include "cli/command.hpp"

namespace heddle::app::packets {

Command replay_command();

}  // namespace heddle::app::packets
