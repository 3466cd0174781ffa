#pragma once

#include <optional>
#include <span>

#include "driver/cpu_pair.hpp"
#include "driver/process.hpp"

namespace heddle::versus {

/// See the usage in options.cpp.
struct Options {
  Words rows;
  std::vector<std::size_t> sizes;  ///< Empty for the whole sweep.
  std::optional<std::size_t> rounds;
  std::optional<double> seconds;  ///< Of one trial.
  std::optional<std::size_t> window;
  double far = 150e-9;
  Words peers;
  bool verbose = false;
  Words settings;
  Words ucx_prefixes;
  Words ucx_tunings;
  CpuPair cpus;
};

/// Nothing if it has printed the usage instead. Throws `Error` with `Code::invalid_argument`.
std::optional<Options> parse_options(std::span<char*> arguments);

}  // namespace heddle::versus
