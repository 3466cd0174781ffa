#include "peer_socket.hpp"

#include <fmt/core.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

namespace heddle::shm {
namespace {

// Anyone can see the name, and connect to it before the listener does.
constexpr int most_callers = 16;

struct Name {
  explicit Name(const Token& token) {
    const std::string text = fmt::format("heddle-shm-{:016x}{:016x}", token[0], token[1]);
    text.copy(address.sun_path + 1, text.size());
    length = offsetof(sockaddr_un, sun_path) + 1 + text.size();
  }
  [[nodiscard]] const sockaddr* get() const noexcept { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t length;
};

/// A packet with room for exactly one descriptor, so that the kernel closes any others.
struct MessageHeader {
  MessageHeader(const void* data, std::size_t length) noexcept : content{const_cast<void*>(data), length} {}

  iovec content;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{
      .msg_iov = &content, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = CMSG_LEN(sizeof(int))};
};

Descriptor open_socket() {
  Descriptor socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) throw system_failure("cannot open a Unix socket");
  return socket;
}

/// All zeros if the kernel does not say.
ucred credentials_of_peer(int socket) noexcept {
  ucred peer{};
  socklen_t size = sizeof peer;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

}  // namespace

void PeerSocket::listen(const Token& name) {
  socket_ = open_socket();
  const Name own(name);
  if (::bind(descriptor(), own.get(), own.length) != 0 || ::listen(descriptor(), most_callers - 1) != 0) {
    throw system_failure("cannot listen on a Unix socket");
  }
}

void PeerSocket::connect(const Address& dialler, const Descriptor& memory) {
  socket_ = open_socket();
  const Name other(dialler.name);
  if (::connect(descriptor(), other.get(), other.length) != 0) {
    if (errno != ECONNREFUSED) throw system_failure("cannot call the dialler's Unix socket");
    throw Failure(HEDDLE_CAUSE_NO_DEVICE, "the dialler is on another host, or in another network namespace");
  }
  if (!send(std::as_bytes(std::span(dialler.secret)), memory.get())) {
    throw system_failure("cannot pass shared memory to the dialler");
  }
}

Descriptor PeerSocket::accept(const Token& secret) {
  for (int callers = 0; callers < most_callers; ++callers) {
    PeerSocket caller;
    caller.socket_ = Descriptor(::accept4(descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!caller.socket_ && errno == EAGAIN) break;
    if (!caller.socket_) throw system_failure("cannot accept the listener's call");
    std::optional<Packet> packet = caller.receive();
    if (!packet || packet->length != sizeof secret || std::memcmp(&packet->bytes, &secret, sizeof secret) != 0)
      continue;
    if (packet->lost_file) {
      errno = EMFILE;
      throw system_failure("cannot take the listener's shared memory");
    }
    *this = std::move(caller);
    return std::move(packet->file);
  }
  throw Failure(HEDDLE_CAUSE_NONSENSE, "the listener agreed to shm, but has left no shared memory");
}

bool PeerSocket::send(std::span<const std::byte> bytes, int file) const noexcept {
  MessageHeader message(bytes.data(), bytes.size());
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof file);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  return ::sendmsg(descriptor(), &message.header, MSG_NOSIGNAL) >= 0;
}

/// If the socket is full, it is readable already.
void PeerSocket::wake_peer() const noexcept { ::send(descriptor(), "", 1, MSG_NOSIGNAL); }

std::optional<PeerSocket::Packet> PeerSocket::receive() noexcept {
  Packet packet;
  MessageHeader message(packet.bytes.data(), packet.bytes.size());
  const ssize_t length = ::recvmsg(descriptor(), &message.header, MSG_CMSG_CLOEXEC);
  if (length < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header); rights && rights->cmsg_type == SCM_RIGHTS) {
    int file = -1;
    std::memcpy(&file, CMSG_DATA(rights), sizeof file);
    packet.file = Descriptor(file);
  }
  has_ended_ |= length <= 0;
  if (has_ended_) return std::nullopt;
  packet.length = length;
  packet.lost_file = !packet.file && (message.header.msg_flags & MSG_CTRUNC) != 0;
  return packet;
}

bool PeerSocket::is_drained() const noexcept {
  int unread = 0;
  return ::ioctl(descriptor(), SIOCOUTQ, &unread) == 0 && unread == 0;
}

pid_t PeerSocket::peer_process() const noexcept { return credentials_of_peer(descriptor()).pid; }

bool PeerSocket::peer_is_same_user() const noexcept {
  const ucred peer = credentials_of_peer(descriptor());
  return peer.pid != 0 && peer.uid == ::geteuid();
}

}  // namespace heddle::shm
