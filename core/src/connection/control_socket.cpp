#include "connection/control_socket.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <cerrno>
#include "common/tcp_info.hpp"

namespace heddle::detail {
namespace {

void set_option(int socket, int level, int name, long value) {
  const int number = static_cast<int>(value);
  if (::setsockopt(socket, level, name, &number, sizeof number) != 0) {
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
  set_option(descriptor(), IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(descriptor(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(descriptor(), IPPROTO_TCP, TCP_KEEPIDLE, std::max(timeout / 2000, 1L));
  set_option(descriptor(), IPPROTO_TCP, TCP_KEEPINTVL, std::max(timeout / 10000, 1L));
  set_option(descriptor(), IPPROTO_TCP, TCP_USER_TIMEOUT, timeout);
}

std::unique_ptr<ByteStream> ControlSocket::release(bool stays_encrypted) noexcept {
  detach();
  stream_->put_back(std::move(input_));
  stream_->encrypted = stays_encrypted ? 1 : 0;
  stays_encrypted ? stream_->tls()->read_ahead() : stream_->stop_tls();
  return std::move(stream_);
}

std::chrono::milliseconds ControlSocket::silence() const noexcept {
  return std::chrono::milliseconds(tcp_info_of(descriptor()).tcpi_last_data_recv);
}

std::chrono::milliseconds ControlSocket::unanswered_for() const noexcept {
  const tcp_info info = tcp_info_of(descriptor());
  return std::chrono::milliseconds(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
}

std::chrono::microseconds ControlSocket::round_trip() const noexcept {
  return std::chrono::microseconds(tcp_info_of(descriptor()).tcpi_rtt);
}

std::unique_ptr<ControlSocket> ControlSocket::dial(WorkerParts& worker, const Address& peer, const Address* from) {
  Socket socket = Socket::open(peer.family());
  if (from && ::bind(socket.get(), from->get(), from->size()) != 0) {
    const int error = errno;
    throw Error(system_failure(error, "cannot dial from " + from->text()));
  }
  return dial(worker, std::move(socket), peer);
}

std::unique_ptr<ControlSocket> ControlSocket::dial(WorkerParts& worker, Socket socket, const Address& peer) {
  auto dialled = std::make_unique<ControlSocket>(std::move(socket), peer);
  dialled->attach(worker);
  if (::connect(dialled->descriptor(), peer.get(), peer.size()) != 0 && errno != EINPROGRESS) {
    throw Error(system_failure(errno, "the control socket"));
  }
  return dialled;
}

bool ControlSocket::has_connected() const {
  if (pollfd look{.fd = descriptor(), .events = POLLOUT}; ::poll(&look, 1, 0) != 1) return false;
  int error = 0;
  socklen_t size = sizeof error;
  if (::getsockopt(descriptor(), SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
  // With nothing listening, the kernel may hand out the very port that is dialled, and TCP then connects to itself.
  if (error == 0 && local().same_host(peer_) && local().port() == peer_.port()) error = ECONNREFUSED;
  if (error != 0) throw Error(system_failure(error, "the control socket"));
  return true;
}

Tls::Proof ControlSocket::prove_secret() {
  const Tls::Proof proof = stream_->tls()->prove();
  if (proof == Tls::Proof::ended) raise(Code::peer_lost, "it hung up before it had proved the secret");
  if (proof == Tls::Proof::wrong) {
    raise(Code::access_denied, "the sides have different secrets, or their handshake was changed on the way ({}). {}",
          stream_->tls()->reason(), secret_remedy);
  }
  if (proof == Tls::Proof::absent) stream_->stop_tls();
  return proof;
}

void ControlSocket::watch_input(const Task& task) { worker_->reactor.watch(descriptor(), EPOLLIN, task); }

void ControlSocket::watch_dialling(const Task& task) { worker_->reactor.watch(descriptor(), EPOLLOUT, task); }

void ControlSocket::write(const std::string& frame) noexcept {
  // A listener that turns a dialler away before TLS has begun says why in the clear. After that it just hangs up.
  if (is_proving() && has_begun_proof()) return;
  if (is_proving()) stream_->stop_tls();
  // All that one side ever sends fits in the socket's buffers, so a short write means that the peer is not Heddle.
  const iovec piece{const_cast<char*>(frame.data()), frame.size()};
  const std::ptrdiff_t count = stream_->write({&piece, 1});
  if (count == std::ssize(frame)) return;
  // The kernel reports its timeout only once, and this call may have had it.
  if (count < 0 && count != -EPIPE && count != -ECONNRESET && count != -EAGAIN) cut_off_by_ = static_cast<int>(-count);
  ::shutdown(descriptor(), SHUT_RDWR);
}

void ControlSocket::hang_up(const Status& cause) noexcept {
  try {
    send(FrameKind::abort, cause.code(), printable(cause.message()));
  } catch (const std::bad_alloc&) {
    finish_sending();
  }
  // Closing with unread input resets the connection, which can make the peer's kernel drop what we have just sent.
  skip_to_end();
}

void ControlSocket::finish_sending() noexcept { ::shutdown(descriptor(), SHUT_WR); }

bool ControlSocket::read_more() {
  char block[2048];
  const iovec piece{block, sizeof block};
  const std::ptrdiff_t count = stream_->read({&piece, 1});
  if (count == -EAGAIN || count == -EINTR) return false;
  if (!is_cut_off() && (count == 0 || count == -ECONNRESET)) {
    raise(Code::peer_lost, "it hung up without closing, so its process has probably ended");
  }
  if (count == -EBADMSG) raise(Code::protocol_error, "its encrypted data was changed on the way");
  if (count < 0 && !is_cut_off()) cut_off_by_ = static_cast<int>(-count);
  if (count <= 0) throw Error(Code::peer_lost, system_failure(cut_off_by_, "its host does not answer").message());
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
  const ssize_t count = ::recv(descriptor(), block, sizeof block, 0);
  return count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
}

}  // namespace heddle::detail
