#pragma once

#include <string>

#include "cli/command.hpp"
#include "measure/benchmark.hpp"

namespace heddle::app {

/// The command of one test: a server without a host, a client with one, both with --local, and a rank under a launcher.
Command test_command(const Benchmark& benchmark, std::string summary, std::string examples);

}  // namespace heddle::app
