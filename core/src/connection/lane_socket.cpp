#include "connection/lane_socket.hpp"

#include <openssl/crypto.h>
#include <sys/epoll.h>

#include <cerrno>

#include "base/random.hpp"

namespace heddle::detail {

LaneSocket::~LaneSocket() {
  if (listening_) worker_.reactor.unwatch(listening_.get());
}

Address LaneSocket::listen(const Interface& own, const Address& dialler) {
  peer_ = dialler;
  token_ = fmt::format("{:016x}{:016x}", random_token<std::uint64_t>(), random_token<std::uint64_t>());
  listening_ = own.open_socket();
  if (::listen(listening_.get(), 4) != 0) throw Error(system_failure(errno, "cannot listen for a lane"));
  worker_.reactor.watch(listening_.get(), EPOLLIN, task_);
  return Address::local_of(listening_.get());
}

void LaneSocket::dial(const Interface& own, const Address& listener, std::string token) {
  // So that a listener cannot have us say just anything to just anyone.
  if (token.size() != 32 || token.find_first_not_of("0123456789abcdef") != std::string::npos)
    raise(Code::protocol_error, "the listener's token is malformed");
  is_dialler_ = true;
  stage_ = Stage::dialling;
  token_ = std::move(token);
  socket_ = ControlSocket::dial(worker_, own.open_socket(), listener);
  socket_->watch_dialling(task_);
}

void LaneSocket::accept() {
  sockaddr_storage storage{};
  int error = 0;
  Socket accepted = listening_.accept(storage, error);
  if (!accepted && error != EAGAIN && error != ECONNABORTED) throw Error(system_failure(error, "cannot accept a lane"));
  if (!accepted) return;
  const Address peer(reinterpret_cast<sockaddr*>(&storage));
  if (!peer.same_host(peer_)) return;
  worker_.reactor.unwatch(listening_.get());
  listening_ = {};
  socket_ = std::make_unique<ControlSocket>(std::move(accepted), peer);
  socket_->attach(worker_);
  begin_proof();
}

void LaneSocket::begin_proof() {
  stage_ = Stage::proving;
  socket_->watch_input(task_);
  if (is_encrypted_) socket_->require_secret(token_, is_dialler_);
}

std::unique_ptr<ByteStream> LaneSocket::advance() {
  if (stage_ == Stage::accepting) accept();
  if (stage_ == Stage::dialling && socket_->has_connected()) begin_proof();
  if (stage_ == Stage::proving) {
    if (socket_->is_proving() && socket_->prove_secret() == Tls::Proof::absent)
      raise(Code::access_denied, "the new socket is not encrypted");
    if (socket_->is_proving()) return nullptr;
    if (is_dialler_) socket_->send(FrameKind::join, token_);
    stage_ = Stage::joining;
  }
  std::optional<Frame> frame = stage_ == Stage::joining ? socket_->receive() : std::nullopt;
  if (!frame) return nullptr;
  if (frame->kind() != (is_dialler_ ? FrameKind::ready : FrameKind::join)) frame->reject_as_unexpected();
  if (!is_dialler_) {
    const std::string shown = frame->text();
    if (shown.size() != token_.size() || CRYPTO_memcmp(shown.data(), token_.data(), shown.size()) != 0)
      raise(Code::access_denied, "the new socket has the wrong token");
    socket_->send(FrameKind::ready, std::uint32_t{0});
  }
  return std::exchange(socket_, nullptr)->release(is_encrypted_);
}

}  // namespace heddle::detail
