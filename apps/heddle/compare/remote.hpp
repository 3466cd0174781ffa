#pragma once

#include "compare/comparison.hpp"
#include "measure/setup.hpp"
#include "process/line_stream.hpp"
#include "side/job.hpp"

namespace heddle::app {

/// A side that a compare server runs for us. It is ended when `connection` closes.
struct RemoteSide {
  LineStream connection;
  /// Its port, or why there is none. `Code::provider_unavailable` means that the server skips this contender.
  Answer answer;
  HostFacts host;
};

/// Throws `Error` if the server cannot be reached or makes no sense.
RemoteSide request_side(const Request& request, const Setup& setup);

/// Starts a fresh side for each request, one at a time, until the process is stopped.
[[noreturn]] void serve_comparisons(const Setup& setup);

}  // namespace heddle::app
