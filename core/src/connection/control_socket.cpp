#include "connection/control_socket.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include <algorithm>
#include <cerrno>

namespace heddle::detail {
namespace {

void set_option(const Socket& socket, int level, int name, long value) {
  const int number = static_cast<int>(value);
  if (::setsockopt(socket.get(), level, name, &number, sizeof number) != 0) {
    throw Error(system_failure(errno, "cannot set up the control socket"));
  }
}

}  // namespace

Status read_abort(Frame& frame) {
  const auto code = frame.field<Code>();
  return {code, printable(frame.text())};
}

void ControlSocket::attach(WorkerParts& worker) {
  worker_ = &worker;
  // The peer's kernel answers the probes, so a peer that is busy, or even stopped, is not taken for dead.
  const auto timeout = std::chrono::duration_cast<std::chrono::milliseconds>(worker.tuning.peer_timeout).count();
  set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket_, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket_, IPPROTO_TCP, TCP_KEEPIDLE, std::max(timeout / 2000, 1L));
  set_option(socket_, IPPROTO_TCP, TCP_KEEPINTVL, std::max(timeout / 10000, 1L));
  set_option(socket_, IPPROTO_TCP, TCP_USER_TIMEOUT, timeout);
}

std::chrono::milliseconds ControlSocket::silence() const noexcept {
  tcp_info info{};
  socklen_t size = sizeof info;
  ::getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return std::chrono::milliseconds(info.tcpi_last_data_recv);
}

std::unique_ptr<ControlSocket> ControlSocket::dial(WorkerParts& worker, const Address& peer, const Address* from) {
  auto dialled = std::make_unique<ControlSocket>(Socket::open(peer.family()), peer);
  dialled->attach(worker);
  const int fd = dialled->socket_.get();
  if (from && ::bind(fd, from->get(), from->size()) != 0) {
    const int error = errno;
    throw Error(system_failure(error, "cannot dial from " + from->text()));
  }
  if (::connect(fd, peer.get(), peer.size()) != 0 && errno != EINPROGRESS) {
    throw Error(system_failure(errno, "the control socket"));
  }
  return dialled;
}

void ControlSocket::check_dialled() const {
  int error = 0;
  socklen_t size = sizeof error;
  if (::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
  // With nothing listening, the kernel may hand out the very port that is dialled, and TCP then connects to itself.
  if (error == 0 && local().same_host(peer_) && local().port() == peer_.port()) error = ECONNREFUSED;
  if (error != 0) throw Error(system_failure(error, "the control socket"));
}

void ControlSocket::watch_input(const Task& task) { worker_->reactor.watch(socket_.get(), EPOLLIN, task); }

void ControlSocket::watch_dialling(const Task& task) { worker_->reactor.watch(socket_.get(), EPOLLOUT, task); }

void ControlSocket::write(const std::string& frame) noexcept {
  // All that one side ever sends fits in the socket's buffers, so a short write means that the peer is not Heddle.
  const ssize_t written = ::send(socket_.get(), frame.data(), frame.size(), MSG_NOSIGNAL);
  if (written != static_cast<ssize_t>(frame.size())) ::shutdown(socket_.get(), SHUT_RDWR);
}

void ControlSocket::send_abort(const Status& cause) noexcept {
  try {
    send(FrameKind::abort, cause.code(), printable(cause.message()));
  } catch (const std::bad_alloc&) {
    finish_sending();
  }
}

void ControlSocket::hang_up(const Status& cause) noexcept {
  send_abort(cause);
  // Closing with unread input resets the connection, which can make the peer's kernel drop what we have just sent.
  skip_to_end();
}

void ControlSocket::finish_sending() noexcept { ::shutdown(socket_.get(), SHUT_WR); }

bool ControlSocket::read_more() {
  char block[2048];
  const ssize_t count = ::recv(socket_.get(), block, sizeof block, 0);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (count == 0 || (count < 0 && errno == ECONNRESET)) {
    raise(Code::peer_lost, "it hung up without closing, so its process has probably ended");
  }
  if (count < 0) throw Error(Code::peer_lost, system_failure(errno, "its host does not answer").message());
  input_.append(block, static_cast<std::size_t>(count));
  return true;
}

std::optional<Frame> ControlSocket::receive() {
  do {
    if (auto frame = Frame::take_from(input_)) {
      if (input_.empty()) input_.shrink_to_fit();
      return frame;
    }
  } while (read_more());
  return std::nullopt;
}

bool ControlSocket::skip_to_end() noexcept {
  char block[2048];
  const ssize_t count = ::recv(socket_.get(), block, sizeof block, 0);
  return count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
}

}  // namespace heddle::detail
