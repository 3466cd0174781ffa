#pragma once

#include <poll.h>

#include <optional>
#include <vector>

#include "peer/worker_parts.hpp"

namespace heddle::detail {

/// Puts a worker to sleep: in a wait of ours, or in the host's event loop.
class Sleeper {
 public:
  /// Throws if memory runs out.
  explicit Sleeper(WorkerParts& worker);

  /// A sleep also ends when `fd` is readable. Throws `Error`.
  void wake_for(int fd);

  /// What may have ended a sleep.
  enum class Waking : std::uint8_t { data, control, signal };

  /// Until there may be something to do, or `deadline`.
  Waking sleep(Clock::time_point deadline, bool runs_callbacks) noexcept;

  // For the host's loop.

  /// Throws `Error`.
  int descriptor();
  bool arm() noexcept;
  void close() noexcept;

 private:
  std::optional<Clock::time_point> prepare(bool runs_callbacks) noexcept;

  WorkerParts& worker_;
  std::vector<pollfd> wakers_;  ///< The reactor's comes first.
  Descriptor host_epoll_;
  Descriptor alarm_;
  Clock::time_point alarm_time_ = Clock::time_point::max();
};

}  // namespace heddle::detail
