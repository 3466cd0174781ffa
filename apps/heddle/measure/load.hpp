#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "measure/benchmark.hpp"
#include "measure/setup.hpp"

namespace heddle::app {

/// What runs take of a server.
struct Load {
  /// One run's buffers and, `with_queues`, the most that the library may take for it besides.
  static Load of(const Benchmark& benchmark, const Plan& plan, const Setup& setup, bool with_queues);

  /// What a run takes while its handshake lasts, or until it is known to have failed.
  static Load while_connecting(const Plan& plan, bool with_queues);

  Load& operator+=(const Load& other);
  Load& operator-=(const Load& other);

  /// Why there is no room for `more`, or nothing if there is.
  [[nodiscard]] std::optional<std::string> reason_to_refuse(const Load& more, std::uint64_t max_memory) const;

  std::uint64_t bytes = 0;
  std::uint64_t connections = 0;
};

}  // namespace heddle::app
