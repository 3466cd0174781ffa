// The headers of the call layer's active messages.
//
// A client says hello, and sends no request until it is welcomed. Each request gets one answer. A server's goodbye
// follows its last answer, and so means that the requests which have none did not run.
#pragma once

#include <cstdint>

#include "heddle/rpc.hpp"

namespace heddle::rpc::wire {

/// Its body (see body.hpp) is the caller's bytes, and then the serialized key of each lent buffer.
struct [[gnu::may_alias]] Request {
  static constexpr HandlerId handler = first_reserved_handler + 3;

  std::uint64_t id;  ///< The client's choice, unique on the connection.
  std::uint64_t method;
  std::chrono::nanoseconds timeout;
  std::uint64_t lent_count;
};

/// The shorter form, for a call that has no timeout and lends nothing.
struct [[gnu::may_alias]] PlainRequest {
  static constexpr HandlerId handler = first_reserved_handler;

  std::uint64_t id;
  std::uint64_t method;
  static constexpr std::chrono::nanoseconds timeout = no_timeout;
  static constexpr std::uint64_t lent_count = 0;
};

/// Its body is the reply or, if the call has failed, the reason in words.
struct [[gnu::may_alias]] Answer {
  static constexpr HandlerId handler = first_reserved_handler + 1;

  std::uint64_t id;
  Code code;
  std::uint32_t unused = 0;
};
inline constexpr std::size_t max_reason = 1024;

/// It has no body. One of an unknown kind is ignored.
struct Notice {
  static constexpr HandlerId handler = first_reserved_handler + 2;
  enum class Kind : std::uint64_t { hello = 1, cancel = 2, expire = 3, welcome = 4, goodbye = 5 };

  Kind kind;
  std::uint64_t id = 0;  ///< Of the call that is cancelled, or has expired.
};

}  // namespace heddle::rpc::wire
