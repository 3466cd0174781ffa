#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "heddle/settings.hpp"
#include "measure/plan.hpp"

namespace heddle::app {

/// What one side decides for itself, unlike the plan.
struct Setup {
  Settings settings;
  std::string host;  ///< What a client dials.
  std::string bind;  ///< The local address. Empty for any.
  std::uint16_t port = 0;
  double timeout = 20;  ///< Seconds in which something must move.
  std::uint64_t max_memory = default_max_memory;
  std::vector<int> cpus;  ///< For its threads in turn. Empty if they are not pinned.
  int gpu = 0;            ///< The index of the one for --buffers device.

  [[nodiscard]] std::chrono::nanoseconds time_limit() const;
  /// For a dial. It ends before a watchdog would, because only the dial knows what it waits for.
  [[nodiscard]] std::chrono::nanoseconds connect_limit() const;

  /// Pins the calling thread, as that one of a run.
  void pin(std::size_t thread) const;
  /// For a client whose server runs on this host too: divides the CPUs, and returns the server's setup.
  Setup share_host(std::size_t threads);
};

/// For a server. It holds only test patterns, so other hosts need a secret only if it has one, or if the user has set
/// security.open.
Settings open_by_default(Settings settings);

}  // namespace heddle::app
