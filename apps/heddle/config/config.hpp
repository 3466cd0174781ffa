#pragma once

#include "cli/command.hpp"

namespace heddle::app {

Command config_command();

}  // namespace heddle::app
