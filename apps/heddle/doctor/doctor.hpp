#pragma once

#include "cli/command.hpp"

namespace heddle::app::checkup {

Command doctor_command();

}  // namespace heddle::app::checkup
