#include "compare/tcp.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <memory>

#include "common/text.hpp"
#include "heddle/status.hpp"

namespace heddle::app {

namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Addresses resolve(const std::string& host, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int problem = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw Error(Code::system_error, fmt::format("cannot find the address of '{}': {}", host, gai_strerror(problem)));
  }
  return {found, freeaddrinfo};
}

template <class Value>
void set_option(const Descriptor& socket, int level, int name, const Value& value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

/// The first socket for which `prepare` succeeds. Throws `Error` for the last failure if there is none.
template <class Prepare>
Descriptor open_first(const Addresses& addresses, const std::string& action, const Prepare& prepare) {
  int problem = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Descriptor opened(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (opened.get() >= 0 && prepare(opened, *address)) return opened;
    problem = errno;
  }
  errno = problem == EINPROGRESS ? ETIMEDOUT : problem;
  throw_errno(action);
}

bool bind_to(const Descriptor& socket, const addrinfo* local, int family) {
  errno = EAFNOSUPPORT;
  for (; local != nullptr; local = local->ai_next) {
    if (local->ai_family == family) return ::bind(socket.get(), local->ai_addr, local->ai_addrlen) == 0;
  }
  return false;
}

std::string every_interface() {
  return Descriptor(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)).get() >= 0 ? "::" : "0.0.0.0";
}

}  // namespace

std::string address_for(const std::string& name) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return name;
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  for (const auto& [family, length] : {std::pair{AF_INET, sizeof(sockaddr_in)}, {AF_INET6, sizeof(sockaddr_in6)}}) {
    for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
      if (name != each->ifa_name || !each->ifa_addr || each->ifa_addr->sa_family != family) continue;
      std::array<char, NI_MAXHOST> text{};
      if (getnameinfo(each->ifa_addr, length, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0)
        return text.data();
    }
  }
  return name;
}

TcpListener::TcpListener(const std::string& host, std::uint16_t port) {
  const std::string local = host.empty() ? every_interface() : address_for(host);
  const auto prepare = [](const Descriptor& socket, const addrinfo& address) {
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address.ai_family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    return ::bind(socket.get(), address.ai_addr, address.ai_addrlen) == 0 && ::listen(socket.get(), SOMAXCONN) == 0;
  };
  socket_ = open_first(resolve(local, port), "listen on " + join_address(local, port), prepare);
}

std::uint16_t TcpListener::port() const {
  sockaddr_in6 address{};  // the port is at the same place in both families
  socklen_t length = sizeof address;
  if (getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &length) != 0) throw_errno("find the port");
  return ntohs(address.sin6_port);
}

void TcpListener::stop() const { shutdown(socket_.get(), SHUT_RDWR); }

std::optional<LineStream> TcpListener::accept() {
  for (;;) {
    Descriptor client(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (client.get() >= 0) return LineStream(std::move(client));
    if (errno == EINVAL) return std::nullopt;
    if (errno != EINTR && errno != ECONNABORTED) throw_errno("accept a client");
  }
}

LineStream tcp_connect(const std::string& host, std::uint16_t port, const std::string& from, double seconds) {
  const Addresses local = from.empty() ? Addresses(nullptr, freeaddrinfo) : resolve(address_for(from), 0);
  const auto prepare = [&](const Descriptor& socket, const addrinfo& address) {
    // On Linux this bounds `connect` too.
    set_option(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = static_cast<time_t>(std::ceil(seconds))});
    if (local && !bind_to(socket, local.get(), address.ai_family)) return false;
    return connect(socket.get(), address.ai_addr, address.ai_addrlen) == 0;
  };
  return LineStream(open_first(resolve(host, port), "connect to " + join_address(host, port), prepare));
}

}  // namespace heddle::app
