#include "connection/session.hpp"

namespace heddle::detail {

Endpoint Session::start(Engine& engine, std::unique_ptr<ControlSocket>& socket, std::shared_ptr<Channel>& channel,
                        const Status& broken) {
  const auto session = std::make_shared<Session>(engine);
  session->socket_ = std::move(socket);
  session->channel_ = std::move(channel);
  session->channel_->watch(session.get());
  try {
    engine.reactor().add(session);
    session->socket_->watch_input(*session);
    // Handles count apart from the reactor's reference, so that the last one can start the close.
    std::shared_ptr<Session> handle(
        session.get(), [owner = session](Session*) mutable { std::exchange(owner, nullptr)->drop_last_handle(); });
    engine.endpoints().emplace(session->channel_->id(), handle);
    // Frames may have come in the same read as the handshake's last.
    broken.ok() ? session->read_frames() : session->on_broken(broken);
    // Acting on a verdict needs a poll, and this may be running inside one.
    if (session->verdict_ && !session->outcome_) engine.reactor().set_deadline(*session, {});
    return {session->channel_.get(), std::move(handle)};
  } catch (...) {
    session->shut_down(current_failure());
    throw;
  }
}

void Session::drop_last_handle() noexcept {
  engine_->endpoints().erase(channel_->id());
  close();
}

void Session::close() noexcept {
  if (outcome_ || std::exchange(has_close_deadline_, true)) return;
  guarded([&] {
    engine_->reactor().set_deadline(*this, engine_->tuning().close_timeout);
    channel_->begin_close(failure(Code::closed, "the connection to {} is closed", peer()));
  });
}

Ticket Session::closed() noexcept { return announced_ ? engine_->ended(*outcome_) : engine_->wait_in(waiters_); }

void Session::on_ready() {
  if (outcome_) {
    if (!socket_->skip_to_end()) return;
    socket_->unwatch();
    peer_let_go_ = true;
    return wind_down();
  }
  read_frames();
  if (!verdict_) return;
  // What the peer sent before it went stays receivable.
  channel_->transport().poll_dry();
  end(*verdict_);
}

void Session::read_frames() noexcept {
  try {
    while (!outcome_ && !verdict_) {
      std::optional<Frame> frame = socket_->receive();
      if (!frame) return;
      handle(*frame);
    }
  } catch (...) {
    const Status cause = current_failure();
    verdict_ = failure(cause.code(), "lost {}: {}", peer(), cause.message());
  }
}

void Session::handle(Frame& frame) {
  if (frame.kind() == FrameKind::abort) {
    const Status told = read_abort(frame);
    const Code code = told.code() == Code::access_denied ? Code::access_denied : Code::peer_lost;
    verdict_ = failure(code, "{} gave up the connection, saying: {}", peer(), told.message());
    return;
  }
  if (frame.kind() == FrameKind::closing && !peer_count_) {
    peer_count_ = frame.field<std::uint64_t>();
    channel_->begin_close(failure(Code::closed, "{} has closed the connection", peer()));
  } else if (frame.kind() == FrameKind::closed && sent_closing_ && !got_closed_) {
    got_closed_ = true;
  } else {
    frame.reject_as_unexpected();
  }
  advance_close();
}

void Session::on_activity() noexcept {
  guarded([&] { advance_close(); });
}

void Session::advance_close() {
  if (outcome_) return;
  if (!sent_closing_ && channel_->outstanding() == 0) {
    socket_->send(FrameKind::closing, channel_->credits().sent());
    sent_closing_ = true;
  }
  if (sent_closing_ && !sent_closed_ && peer_count_ && channel_->credits().received() >= *peer_count_) {
    socket_->send(FrameKind::closed);
    sent_closed_ = true;
  }
  if (sent_closed_ && got_closed_) end({});
}

void Session::on_deadline() {
  // The deadline may have passed while our own caller was busy, with the peer's answer waiting here.
  channel_->transport().poll_dry();
  if (!outcome_) on_ready();
  if (!outcome_) advance_close();
  // The close's own flush is outstanding too.
  const std::size_t unfinished = std::max<std::size_t>(channel_->outstanding(), 1) - 1;
  stop(failure(Code::timed_out,
               "closing the connection to {} took more than close.timeout, {}, with {} of our operations unfinished. "
               "The peer must make progress, and each large send needs its receive",
               peer(), time_text(engine_->tuning().close_timeout), unfinished));
}

void Session::on_broken(const Status& cause) noexcept {
  guarded([&] {
    // The control socket often knows better why.
    read_frames();
    if (verdict_ && cause.code() != Code::access_denied) return end(*verdict_);
    // A peer that has our `closed` disconnects, and its own may still be on the way.
    if (sent_closed_ && !outcome_) return channel_->stop(channel_->cause());
    stop(cause);
  });
}

void Session::stop(const Status& cause) noexcept {
  if (outcome_) return;
  socket_->send_abort(cause);
  end(cause);
}

void Session::end(const Status& outcome) noexcept {
  if (outcome_) return;
  outcome_ = outcome;
  engine_->log().write(outcome.ok() ? LogLevel::debug : LogLevel::info, "{}",
                       outcome.ok() ? channel_->cause().message() : outcome.message());
  engine_->reactor().clear_deadline(*this);
  channel_->stop(outcome.ok() ? channel_->cause() : outcome);
  wind_down();
}

void Session::on_released() noexcept {
  if (outcome_) guarded([&] { wind_down(); });
}

/// After the end: waits until neither side's device can touch the other's memory.
///
/// Where the provider cannot abort, the peer may still be reading what we offered. So each side ends its half of the
/// control socket only once the provider has given its own work back, and takes back its offers at the other's end.
void Session::wind_down() noexcept {
  const bool released = channel_->is_released();
  if (released || !channel_->is_abortable()) {
    announced_ = true;
    engine_->end_all(waiters_, *outcome_);
  }
  if (peer_let_go_ && !channel_->is_abortable()) channel_->reclaim_lent();
  if (!released) return;
  if (channel_->has_lent()) return socket_->finish_sending();
  socket_.reset();
  channel_->watch(nullptr);
  engine_->reactor().remove(*this);
}

void Session::shut_down(const Status& cause) noexcept {
  stop(cause);
  announced_ = true;
  engine_->end_all(waiters_, *outcome_);
  socket_.reset();
  channel_->watch(nullptr);
  engine_->reactor().remove(*this);
}

}  // namespace heddle::detail
