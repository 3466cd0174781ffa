#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/command.hpp"
#include "cli/device_options.hpp"
#include "cli/failure.hpp"
#include "cli/settings_options.hpp"
#include "cli/values.hpp"
#include "heddle/status.hpp"
#include "measure/benchmark.hpp"
#include "measure/setup.hpp"
#include "output/printer.hpp"

namespace heddle::app {

inline constexpr std::uint16_t default_port = 18615;

/// The options of pingpong, bw and compare, as given.
struct RunOptions {
  std::optional<Address> host;
  std::optional<Address> bind;
  std::optional<std::uint16_t> port;
  bool local = false;
  bool serve = false;
  std::optional<Op> op;
  std::vector<std::uint64_t> sizes;
  bool all_sizes = false;
  std::uint64_t iterations = 0;
  double seconds = 0;
  std::optional<std::uint64_t> depth;
  bool verify = false;
  std::optional<Buffers> buffers;
  std::optional<Role> gpu_side;
  std::optional<int> gpu;
  std::uint64_t working_set = 0;
  std::optional<Atomic> atomic;
  std::optional<std::uint64_t> threads;
  std::optional<std::uint64_t> connections;
  bool bidirectional = false;
  bool events = false;
  std::optional<double> warm_up;
  std::vector<int> cpus;
  bool json = false;
  bool csv = false;
  bool report_gbits = false;
  std::optional<double> timeout;
  std::uint64_t max_memory = default_max_memory;
  SettingsOptions settings;
  DeviceOptions device;

  /// They write to this object.
  std::vector<Option> describe();

  /// These two throw `Error` for options that contradict each other or pass a limit.
  /// With `is_one_run`, the provider must be one that takes the device options.
  [[nodiscard]] Setup setup(bool is_one_run = false) const;
  [[nodiscard]] Plan plan(const Benchmark& benchmark, std::vector<std::uint64_t> default_sizes) const;

  [[nodiscard]] Style style() const;
  /// Otherwise it is a server for one client, or a rank.
  [[nodiscard]] bool names_a_role() const { return host || local || serve; }

  /// For a server: says so if it was given options that only a client can use.
  void note_unused_plan() const;
};

}  // namespace heddle::app
