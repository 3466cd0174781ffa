#pragma once

#include <cstddef>
#include <cstdint>

namespace heddle {

/// What a worker, or one of its endpoints, has done so far. Each figure is exact, but those that another thread reads
/// may be from slightly different moments.
struct Counters {
  std::size_t size = sizeof(Counters);  ///< Leave it: it lets later versions add fields.

  // Posts that were accepted. Messages are tagged ones, active ones with their headers, and notifications.
  std::uint64_t messages_sent = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t puts = 0;  ///< Each piece of a list or batch counts, unless it is empty. Likewise for gets.
  std::uint64_t bytes_put = 0;
  std::uint64_t gets = 0;
  std::uint64_t bytes_got = 0;
  std::uint64_t atomics = 0;

  // Messages that have arrived or been offered, whether or not anything has taken them.
  std::uint64_t messages_received = 0;
  std::uint64_t bytes_received = 0;

  std::uint64_t full = 0;      ///< Posts that were refused with `Code::full`.
  std::uint64_t failures = 0;  ///< Operations that ended with any error but `Code::full` and `Code::cancelled`.
  std::uint64_t timeouts = 0;  ///< Those failures that were `Code::timed_out`.

  std::uint64_t backlog = 0;           ///< What counts against protocol.backlog now.
  std::uint64_t unexpected_bytes = 0;  ///< What messages and offers that are kept take now.

  // For a worker only.
  std::uint64_t detached_failures = 0;  ///< Errors that had no handle or callback to go to.
  std::uint64_t connections = 0;        ///< Ever established.
  std::uint64_t lost_connections = 0;   ///< Those that ended without an orderly close.
  std::uint64_t dropped_diallers = 0;   ///< Refused, silent, or failed in their handshake.

  std::uint64_t rail_failures = 0;  ///< Lanes that were lost while their endpoint carried on. See `Endpoint::rails`.
};

}  // namespace heddle
