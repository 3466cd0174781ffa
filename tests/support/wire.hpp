// Plain TCP sockets on loopback, which never block.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <utility>

#include "support/checks.hpp"

namespace heddle::test {

class Wire {
 public:
  explicit Wire(int descriptor) : descriptor_(descriptor) {
    const int yes = 1;
    ::setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  }
  Wire(Wire&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Wire() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  static Wire to(std::uint16_t port) {
    Wire wire(::socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    REQUIRE(::connect(wire.descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    return wire;
  }

  explicit operator bool() const { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// What the socket does not take now goes first in the next call.
  void write(std::string_view bytes) {
    unsent_ += bytes;
    if (unsent_.empty()) return;
    const ssize_t count = ::send(descriptor_, unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0 || errno != EAGAIN) unsent_.erase(0, count >= 0 ? count : unsent_.size());
  }
  [[nodiscard]] bool has_unsent() const { return !unsent_.empty(); }

  /// All that has come since the last call.
  std::string read() {
    std::string bytes;
    for (char block[16384];;) {
      const ssize_t count = ::recv(descriptor_, block, sizeof block, MSG_DONTWAIT);
      has_ended_ |= count == 0 || (count < 0 && errno != EAGAIN);
      if (count <= 0) return bytes;
      bytes.append(block, count);
    }
  }
  [[nodiscard]] bool has_ended() const { return has_ended_; }

 private:
  int descriptor_;
  std::string unsent_;
  bool has_ended_ = false;
};

class Port {
 public:
  Port() : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)) {
    auto* const name = reinterpret_cast<sockaddr*>(&address_);
    socklen_t size = sizeof address_;
    REQUIRE(::bind(socket_.descriptor(), name, size) == 0);
    REQUIRE(::listen(socket_.descriptor(), 16) == 0);
    REQUIRE(::getsockname(socket_.descriptor(), name, &size) == 0);
  }

  [[nodiscard]] std::uint16_t number() const { return ntohs(address_.sin_port); }
  [[nodiscard]] std::string address() const { return "127.0.0.1:" + std::to_string(number()); }
  /// False if nobody has dialled.
  [[nodiscard]] Wire accept() const { return Wire(::accept4(socket_.descriptor(), nullptr, nullptr, SOCK_NONBLOCK)); }

 private:
  Wire socket_;
  sockaddr_in address_{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
};

}  // namespace heddle::test
