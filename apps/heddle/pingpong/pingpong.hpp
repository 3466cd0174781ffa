#pragma once

#include "cli/command.hpp"
#include "measure/benchmark.hpp"

namespace heddle::app {

extern const Benchmark pingpong;

Command pingpong_command();

}  // namespace heddle::app
