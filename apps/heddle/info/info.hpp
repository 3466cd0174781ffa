#pragma once

#include "cli/command.hpp"

namespace heddle::app::checkup {

Command info_command();

}  // namespace heddle::app::checkup
