#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <string>

#include "heddle/listener.hpp"
#include "support/checks.hpp"

namespace heddle::test {

/// A plain TCP client on loopback.
class Stranger {
 public:
  Stranger(const Listener& listener, std::string_view words) : fd_(::socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in address{AF_INET, htons(listener.port()), {htonl(INADDR_LOOPBACK)}};
    REQUIRE(::connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    REQUIRE(::write(fd_, words.data(), words.size()) == static_cast<ssize_t>(words.size()));
  }
  Stranger(const Stranger&) = delete;
  Stranger& operator=(const Stranger&) = delete;
  ~Stranger() { ::close(fd_); }

  /// All that the node says before it hangs up.
  template <class Node>
  std::string answer(Node& node) const {
    std::string text;
    node.progress_until([&] {
      char block[512];
      const ssize_t count = ::recv(fd_, block, sizeof block, MSG_DONTWAIT);
      if (count > 0) text.append(block, static_cast<std::size_t>(count));
      return count == 0 || (count < 0 && errno != EAGAIN);
    });
    return text;
  }

 private:
  int fd_;
};

}  // namespace heddle::test
