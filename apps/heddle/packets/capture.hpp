#pragma once

#include "cli/command.hpp"

namespace heddle::app::packets {

Command capture_command();

}  // namespace heddle::app::packets
