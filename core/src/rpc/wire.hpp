// The headers of the call layer's active messages.
//
// A client says hello, and sends no request until it is welcomed. Each request gets one answer. A server's goodbye
// follows its last answer, and so means that the requests which have none did not run.
#pragma once

#include <cstdint>

#include "heddle/rpc.hpp"

namespace heddle::rpc::wire {

inline constexpr HandlerId request_handler = first_reserved_handler;
inline constexpr HandlerId answer_handler = first_reserved_handler + 1;
inline constexpr HandlerId notice_handler = first_reserved_handler + 2;

/// Its payload is the caller's bytes, and then the serialized key of each lent buffer.
struct Request {
  std::uint64_t id;  ///< The client's choice, unique on the connection.
  std::uint64_t method;
  std::int64_t timeout;  ///< In nanoseconds.
  std::uint64_t lent_count;
};

/// Its payload is the reply or, if the call has failed, the reason in words.
struct Answer {
  std::uint64_t id;
  Code code;
  std::uint32_t unused = 0;
};
inline constexpr std::size_t max_reason = 1024;

/// It has no payload. One of an unknown kind is ignored.
struct Notice {
  enum class Kind : std::uint64_t { hello = 1, cancel = 2, expire = 3, welcome = 4, goodbye = 5 };

  Kind kind;
  std::uint64_t id = 0;  ///< Of the call that is cancelled, or has expired.
};

}  // namespace heddle::rpc::wire
