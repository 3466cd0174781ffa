#pragma once

#include "cli/command.hpp"
#include "measure/benchmark.hpp"

namespace heddle::app {

extern const Benchmark bw;

Command bw_command();

}  // namespace heddle::app
