// What a TCP socket can do with no library: no frames, no matching, and no care for a peer that fails.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <system_error>
#include <vector>

#include "agents/loops.hpp"
#include "agents/own.hpp"

namespace heddle::versus {

namespace {

int checked(long result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return static_cast<int>(result);
}

app::Descriptor connect_pair(Agent& agent) {
  app::Descriptor own(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* const name = reinterpret_cast<sockaddr*>(&address);
  const int yes = 1;
  checked(setsockopt(own.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes), "setsockopt");
  if (agent.is_client()) {
    address.sin_port = htons(std::stoi(agent.swap("none")));
    checked(connect(own.get(), name, size), "connect");
    return own;
  }
  checked(bind(own.get(), name, size), "bind");
  checked(listen(own.get(), 1), "listen");
  checked(getsockname(own.get(), name, &size), "getsockname");
  agent.swap(std::to_string(ntohs(address.sin_port)));
  return app::Descriptor(checked(accept4(own.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept"));
}

/// Both sides spin. A window of short messages goes in one system call.
class BareSocket final : public Subject {
 public:
  explicit BareSocket(Agent& agent) : socket_(connect_pair(agent)), client_(agent.is_client()) {}

  void run(const Trial& trial, Bytes out, MutableBytes in) override {
    if (trial.pattern != Pattern::pingpong) return run_windows(trial, out, in);
    for (std::uint64_t left = trial.count; left > 0; --left) {
      if (!client_) read_all(in);
      write_all(out);
      if (client_) read_all(in);
    }
  }

 private:
  static constexpr std::size_t most_joined = std::size_t{64} << 10;

  void write_all(Bytes data) const {
    while (!data.empty()) {
      const ssize_t count = send(socket_.get(), data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (count >= 0 || errno != EAGAIN) data = data.subspan(checked(count, "send"));
    }
  }

  void read_all(MutableBytes data) const {
    while (!data.empty()) {
      const ssize_t count = recv(socket_.get(), data.data(), data.size(), MSG_DONTWAIT);
      if (count == 0) throw std::runtime_error("the peer has gone");
      if (count >= 0 || errno != EAGAIN) data = data.subspan(checked(count, "recv"));
    }
  }

  void run_windows(const Trial& trial, Bytes out, MutableBytes in) {
    const bool has_replies = trial.pattern == Pattern::request;
    const std::size_t size = trial.size + (has_replies ? sizeof(RequestHeader) : 0);
    const std::size_t window = std::clamp<std::size_t>(most_joined / size, 1, trial.window);
    for (std::uint64_t left = trial.count; left > 0;) {
      const std::size_t count = std::min<std::uint64_t>(window, left);
      if (window == 1 && !has_replies) {
        client_ ? write_all(out) : read_all(in);
      } else {
        move_joined(count, size, out, in);
      }
      left -= count;
      if (has_replies || left == 0) acknowledge(has_replies ? count : 1);
    }
  }

  void move_joined(std::size_t count, std::size_t size, Bytes out, MutableBytes in) {
    joined_.resize(count * size);
    if (!client_) read_all(joined_);
    for (std::size_t index = 0; index < count; ++index) {
      std::byte* const place = &joined_[index * size];
      client_ ? std::copy_n(out.data(), out.size(), place) : std::copy_n(place, in.size(), in.data());
    }
    if (client_) write_all(joined_);
  }

  void acknowledge(std::size_t count) {
    const MutableBytes replies = std::as_writable_bytes(std::span(replies_).first(count));
    client_ ? read_all(replies) : write_all(replies);
  }

  app::Descriptor socket_;
  bool client_;
  std::vector<std::byte> joined_;
  std::array<std::uint64_t, largest_window> replies_{};
};

}  // namespace

void socket_agent(Agent& agent, std::span<char*> /*arguments*/) {
  BareSocket subject(agent);
  agent.serve(subject, "socket");
}

}  // namespace heddle::versus
