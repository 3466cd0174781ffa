#pragma once

#include "cli/command.hpp"

namespace heddle::app {

Command compare_command();

}  // namespace heddle::app
