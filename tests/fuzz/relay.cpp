#include "fuzz/relay.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <utility>

#include "fuzz/script.hpp"

namespace heddle::fuzz {
namespace {

sockaddr_in on_loopback(std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

struct Door {
  Door() {
    sockaddr_in name = on_loopback(0);
    socklen_t size = sizeof name;
    auto* raw = reinterpret_cast<sockaddr*>(&name);
    insist(::bind(socket, raw, size) == 0 && ::listen(socket, SOMAXCONN) == 0 && ::getsockname(socket, raw, &size) == 0,
           "the relay can listen");
    port = ntohs(name.sin_port);
  }

  int socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::uint16_t port = 0;
};

const Door& door() {
  static const Door only;
  return only;
}

void read_frames(Relay::End& end) {
  std::array<std::byte, 4096> block;
  ssize_t count = 0;
  while (!end.has_ended && (count = ::recv(end.socket, block.data(), block.size(), MSG_DONTWAIT)) > 0) {
    end.partial.insert(end.partial.end(), block.begin(), block.begin() + count);
  }
  end.has_ended = count == 0 || errno != EAGAIN;
  while (end.partial.size() >= Relay::header_size) {
    std::uint32_t length = 0;
    std::memcpy(&length, &end.partial[Relay::length_offset], sizeof length);
    if (end.partial.size() < Relay::header_size + length) return;
    const auto frame_end = end.partial.begin() + static_cast<long>(Relay::header_size + length);
    end.frames.emplace_back(end.partial.begin(), frame_end);
    end.partial.erase(end.partial.begin(), frame_end);
  }
}

}  // namespace

std::string Relay::address() {
  turn_calls_away();
  return "127.0.0.1:" + std::to_string(door().port);
}

void Relay::turn_calls_away() {
  for (pollfd call{.fd = door().socket, .events = POLLIN}; ::poll(&call, 1, 0) == 1;) {
    ::close(::accept4(call.fd, nullptr, nullptr, SOCK_CLOEXEC));
  }
}

Relay::Relay(std::uint16_t listener_port) {
  const sockaddr_in listener = on_loopback(listener_port);
  ends[0].socket = ::accept4(door().socket, nullptr, nullptr, SOCK_CLOEXEC);
  ends[1].socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  insist(::connect(ends[1].socket, reinterpret_cast<const sockaddr*>(&listener), sizeof listener) == 0,
         "the relay reaches the listener");
  for (const End& end : ends) {
    // Closing resets the connection, or a long run would leave every port in TIME_WAIT.
    const linger reset{.l_onoff = 1, .l_linger = 0};
    const int yes = 1;
    insist(::setsockopt(end.socket, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0 &&
               ::setsockopt(end.socket, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) == 0,
           "the relay has its sockets");
  }
}

Relay::~Relay() {
  for (const End& end : ends) ::close(end.socket);
}

void Relay::End::write(const Packet& bytes) const {
  ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void Relay::End::finish_writing() const { ::shutdown(socket, SHUT_WR); }

void Relay::collect() {
  for (End& end : ends) read_frames(end);
}

void Relay::pass_all() {
  collect();
  for (const std::size_t from : {0, 1}) {
    for (const Packet& frame : std::exchange(ends[from].frames, {})) ends[1 - from].write(frame);
    if (ends[from].has_ended) ends[1 - from].finish_writing();
  }
}

}  // namespace heddle::fuzz
