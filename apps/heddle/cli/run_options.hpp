#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/command.hpp"
#include "cli/failure.hpp"
#include "cli/settings_options.hpp"
#include "cli/values.hpp"
#include "heddle/status.hpp"
#include "measure/benchmark.hpp"
#include "measure/setup.hpp"

namespace heddle::app {

inline constexpr std::uint16_t default_port = 18615;

/// The options of pingpong, bw and compare, as given.
struct RunOptions {
  std::optional<Address> host;
  std::optional<Address> bind;
  std::optional<std::uint16_t> port;
  bool local = false;
  std::optional<Op> op;
  std::vector<std::uint64_t> sizes;
  bool all_sizes = false;
  std::uint64_t iterations = 0;
  double seconds = 0;
  std::optional<std::uint64_t> depth;
  bool verify = false;
  std::optional<Buffers> buffers;
  bool json = false;
  std::optional<double> timeout;
  std::uint64_t max_memory = default_max_memory;
  SettingsOptions settings;

  /// They write to this object.
  std::vector<Option> describe();

  /// These two throw `Error` for options that contradict each other or pass a limit.
  [[nodiscard]] Setup setup() const;
  [[nodiscard]] Plan plan(const Benchmark& benchmark, std::vector<std::uint64_t> default_sizes) const;

  /// For a server: says so if it was given options that only a client can use.
  void note_unused_plan() const;
};

}  // namespace heddle::app
