#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "heddle/message.hpp"

namespace heddle {

inline constexpr std::chrono::nanoseconds no_timeout = std::chrono::nanoseconds::max();

/// What any operation may be given.
struct Options {
  std::size_t size = sizeof(Options);  ///< Leave it: it lets later versions add fields.
  /// Counted from the call. The operation is then given up as by `Operation::cancel`, but ends with `Code::timed_out`.
  std::chrono::nanoseconds timeout = no_timeout;
};

struct SendOptions {
  std::size_t size = sizeof(SendOptions);  ///< Leave it: it lets later versions add fields.
  /// The peer sees the message only once this endpoint's earlier puts, gets and atomics are done. If one of those has
  /// failed since the last `flush`, or was detached and no flush has yet told of its failure, the message is never
  /// seen, and ends with `Code::prior_failed`.
  bool after_prior = false;
  std::chrono::nanoseconds timeout = no_timeout;  ///< See `Options`.
  /// For a tagged message: four more bytes, which its receiver finds beside the tag, and which play no part in
  /// matching.
  std::uint32_t immediate = 0;
};

struct PutOptions {
  std::size_t size = sizeof(PutOptions);  ///< Leave it: it lets later versions add fields.
  /// Follows the put with an empty message that has this tag and is marked `after_prior`, under the same handle. If
  /// an earlier transfer has failed, the put may or may not be made.
  std::optional<Tag> notify = std::nullopt;
  std::chrono::nanoseconds timeout = no_timeout;  ///< See `Options`.
};

}  // namespace heddle
