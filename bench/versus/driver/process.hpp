#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "process/line_stream.hpp"

namespace heddle::versus {

using Words = std::vector<std::string>;

/// A program on one CPU. It is killed when this object or this process ends.
class Process {
 public:
  struct Command {
    Words arguments;
    Words environment;       ///< NAME=VALUE. Nothing else is passed on but PATH.
    bool capture = false;    ///< `stream` gets its standard output, which otherwise goes to standard error.
    int shared_memory = -1;  ///< For an agent.
  };

  Process(Command command, int cpu);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// The other end of its standard input.
  [[nodiscard]] app::LineStream& stream() { return stream_; }
  [[nodiscard]] bool has_ended();
  [[nodiscard]] int cpu() const { return cpu_; }

 private:
  pid_t id_ = -1;
  int cpu_;
  app::LineStream stream_;
};

}  // namespace heddle::versus
