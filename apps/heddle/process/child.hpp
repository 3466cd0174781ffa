#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "process/line_stream.hpp"

namespace heddle::app {

/// This program, started afresh: a forked copy could not safely use a device or libfabric. It is killed when this
/// object or this process ends, however that happens. It leaves Ctrl-C and SIGTERM to this one, and its standard output
/// goes to standard error.
class Child {
 public:
  explicit Child(std::string subcommand);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] LineStream& stream() { return stream_; }

  /// Its status as `waitpid` gives it, or nothing if it still runs after `seconds`.
  std::optional<int> wait(double seconds);

  /// In the child: the other end of `stream`.
  static LineStream parent_stream();

 private:
  pid_t id_ = -1;
  std::optional<int> status_;
  LineStream stream_;
};

}  // namespace heddle::app
