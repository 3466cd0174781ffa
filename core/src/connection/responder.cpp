#include "connection/responder.hpp"

#include "connection/lobby.hpp"

namespace heddle::detail {
namespace {

// A hello follows its connection at once, unless the dialler is busy, and then it loses little by dialling again.
constexpr std::chrono::milliseconds grace_for_hello(20);
constexpr std::chrono::milliseconds between_descriptor_checks(100);

}  // namespace

void Responder::start(Arrival arrival, const Status& refusal) {
  socket_ = std::move(arrival.socket);
  place_ = std::move(arrival.place);
  greeted_ = arrival.is_greeted;
  peer_host_ = std::move(arrival.peer_host);
  greeting_ = std::move(arrival.greeting);
  if (!refusal.ok()) throw Error(refusal);
  if (greeted_) check_leftovers();
  socket_->attach(*engine_);
  heard_ = Clock::now() - socket_->silence();
  engine_->reactor().add(shared_from_this());
  engine_->reactor().set_deadline(*this,
                                  greeted_ ? time_limit_ : std::min(time_limit_, engine_->tuning().listen_silence));
  expiry_ = from_now(time_limit_);
  socket_->watch_input(*this);
  on_ready();
}

bool Responder::is_idle(Clock::time_point now) const noexcept {
  // Once the dialler is ready, it is our own provider that we wait for.
  return !dialler_is_ready_ && now - heard_ >= (greeted_ ? engine_->tuning().listen_silence : grace_for_hello);
}

void Responder::make_way() {
  on_ready();
  if (!socket_ || !is_idle(Clock::now())) return;
  send_away({Code::timed_out, "it was silent while other diallers waited for one of the listen.pending places"});
}

void Responder::on_deadline() {
  if (greeted_) return Clock::now() < expiry_ ? check_descriptors() : Handshake::on_deadline();
  on_ready();
  if (!socket_ || greeted_) return;
  send_away(failure(Code::timed_out, "it sent no hello within listen.silence, {}",
                    time_text(std::min(time_limit_, engine_->tuning().listen_silence))));
}

/// A provider that has no descriptor to accept its connection with may try for ever, and say nothing.
void Responder::check_descriptors() {
  if (channel_ && !connected_ && !Descriptor::any()) {
    give_up_attempt(with_descriptor_shortage({Code::out_of_resources, "the provider cannot accept the connection"}));
  }
  const Clock::duration left = expiry_ - Clock::now();
  const bool awaits_provider = channel_ && !connected_;
  engine_->reactor().set_deadline(*this,
                                  awaits_provider ? std::min<Clock::duration>(left, between_descriptor_checks) : left);
}

void Responder::send_away(const Status& why) {
  socket_->send(FrameKind::again, printable(why.message()));
  stop(why);
}

void Responder::handle(Frame& frame) {
  heard_ = Clock::now();
  lobby_.on_heard(*this);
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
  peer_host_ = printable(frame.text());
  greeting_ = frame.text();
  if (greeting_.size() > max_greeting) {
    raise(Code::protocol_error, "its greeting has {} bytes, and the limit is {}", greeting_.size(), max_greeting);
  }
  const Mailbox mailbox = lobby_.direct(socket_->peer().text(), greeting_);
  if (Inbox::of(mailbox)) return hand_over(mailbox);
  check_leftovers();
  engine_->reactor().set_deadline(*this, expiry_ - Clock::now());
}

/// No provider is involved yet, so the socket is all that changes hands.
void Responder::hand_over(const Mailbox& mailbox) {
  auto arrival = std::make_shared<Arrival>(Arrival{nullptr, place_, true, peer_host_, greeting_});
  socket_->detach();
  arrival->socket = std::move(socket_);
  // A job runs only on its worker's thread, and only while that worker lives.
  Engine* const other = Inbox::of(mailbox)->engine();
  const Status posted = mailbox.post([other, arrival] { other->lobby().admit(std::move(*arrival)); });
  if (!posted.ok()) {
    socket_ = std::move(arrival->socket);
    raise(Code::refused, "the worker that was to take the connection {}",
          posted.code() == Code::full ? "has worker.mailbox jobs waiting" : "is gone");
  }
  leave<Responder>(*this);
  engine_->reactor().remove(*this);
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
    give_up_attempt(with_descriptor_shortage(error.status()));
  }
  engine_->reactor().set_deadline(*this, std::min<Clock::duration>(expiry_ - Clock::now(), between_descriptor_checks));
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
  lobby_.on_established(establish(), std::move(place_));
  leave<Responder>(*this);
}

void Responder::stop(const Status& cause) noexcept {
  if (socket_)
    engine_->log().write(LogLevel::info, "dropped the dialler at {}: {}", socket_->peer().text(), cause.message());
  hang_up(cause);
  place_.reset();
  leave<Responder>(*this);
  engine_->meters().dropped_diallers.add();
}

}  // namespace heddle::detail
