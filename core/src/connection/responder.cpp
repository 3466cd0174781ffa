#include "connection/responder.hpp"

#include "connection/acceptor.hpp"

namespace heddle::detail {

void Responder::start(Descriptor socket, const Address& peer) {
  socket_ = std::make_unique<ControlSocket>(*engine_, std::move(socket), peer);
  engine_->reactor().add(shared_from_this());
  engine_->reactor().set_deadline(*this, engine_->tuning().connect_timeout);
  socket_->watch_input(*this);
}

void Responder::handle(Frame& frame) {
  if (frame.kind() == FrameKind::abort) return on_abort(frame);
  if (frame.kind() == FrameKind::hello && !greeted_) return on_hello(frame);
  if (frame.kind() == FrameKind::propose && greeted_) return on_propose(frame);
  if (frame.kind() != FrameKind::ready || frame.field<std::uint32_t>() != attempt_ || attempt_ == 0 ||
      dialler_is_ready_) {
    frame.reject_as_unexpected();
  }
  dialler_is_ready_ = true;
  finish_if_ready();
}

void Responder::on_abort(Frame& frame) {
  // Otherwise a listener that can serve nobody would never say so.
  if (!declined_.ok()) {
    engine_->log().warn_once("declined",
                             fmt::format("the dialler at {} left without a provider in common. Its last: {}",
                                         socket_->peer().text(), declined_.message()));
  }
  raise(Code::peer_lost, "it gave up: {}", read_abort(frame).message());
}

void Responder::on_hello(Frame& frame) {
  greeted_ = true;
  check_leftovers();
  peer_host_ = printable(frame.text());
  greeting_ = frame.text();
  if (const auto reason = acceptor_.screen(socket_->peer().text(), greeting_)) throw Error(Code::refused, *reason);
}

void Responder::on_propose(Frame& frame) {
  ++attempt_;
  if (frame.field<std::uint32_t>() != attempt_ || attempt_ > max_attempts) frame.reject_as_unexpected();
  drop_channel(Status(Code::cancelled));
  connected_ = dialler_is_ready_ = false;
  const std::string provider = frame.text();
  try {
    const std::string address = create_channel(engine_->environment().catalog().admit(provider), false);
    connect_channel(frame);
    socket_->send(FrameKind::agree, attempt_, host_name(), channel_->own_terms(), address);
  } catch (const Error& error) {
    give_up_attempt(error.status());
  }
}

void Responder::give_up_attempt(const Status& why) {
  engine_->log().write(LogLevel::info, "declined a provider for {}: {}", socket_->peer().text(), why.message());
  drop_channel(why);
  declined_ = why;
  connected_ = false;
  socket_->send(FrameKind::decline, attempt_, printable(why.message()));
}

void Responder::on_connected() noexcept {
  guarded([&] {
    connected_ = true;
    finish_if_ready();
  });
}

void Responder::finish_if_ready() {
  if (!connected_ || !dialler_is_ready_) return;
  socket_->send(FrameKind::ready, attempt_);
  acceptor_.on_established(*this, establish());
}

void Responder::stop(const Status& cause) noexcept {
  if (socket_)
    engine_->log().write(LogLevel::info, "dropped the dialler at {}: {}", socket_->peer().text(), cause.message());
  hang_up(cause);
  acceptor_.on_dropped(*this);
}

}  // namespace heddle::detail
