// Asks the running launcher to start or end a fault, or for a count.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

// By relative paths, since tests of every kind include this.
#include "../../../common/descriptor.hpp"
#include "link.hpp"

namespace softnic {

/// The request has taken effect when this returns the answer. Throws std::invalid_argument if it is refused, and
/// std::system_error if the launcher cannot be reached.
inline std::string ask_launcher(MessageKind kind, std::string_view request) {
  const char* const path = std::getenv(fabric_variable);
  if (!path) throw std::invalid_argument(std::string{"this does not run under heddle-softnic: no "} + fabric_variable);
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string_view{path}.copy(address.sun_path, sizeof address.sun_path - 1);
  Message message{.kind = kind};
  const size_t size = message_header_size + request.copy(message.body.data(), message.body.size());

  const heddle::Descriptor link{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
  const bool is_sent =
      link && TEMP_FAILURE_RETRY(connect(link.get(), reinterpret_cast<sockaddr*>(&address), sizeof address)) == 0 &&
      TEMP_FAILURE_RETRY(send(link.get(), &message, size, MSG_NOSIGNAL)) > 0;
  Reply reply{};
  const ssize_t received = is_sent ? TEMP_FAILURE_RETRY(recv(link.get(), &reply, sizeof reply, 0)) : -1;
  if (received < static_cast<ssize_t>(reply_header_size)) {
    const int error = received < 0 ? errno : ECONNRESET;
    throw std::system_error(error, std::generic_category(), std::string{"cannot reach the software NIC at "} + path);
  }
  std::string answer(reply.body.data(), static_cast<size_t>(received) - reply_header_size);
  if (reply.error != 0) throw std::invalid_argument(answer);
  return answer;
}

inline void set_fault(std::string_view device, std::string_view fault) {
  ask_launcher(MessageKind::set_fault, std::string{device}.append(" ").append(fault));
}

}  // namespace softnic
