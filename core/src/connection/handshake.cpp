#include "connection/handshake.hpp"

#include "connection/session.hpp"

namespace heddle::detail {

void Handshake::on_ready() {
  while (socket_ && !is_paused_) {
    std::optional<Frame> frame = socket_->receive();
    if (!frame) return;
    handle(*frame);
  }
}

void Handshake::look_again_in(Clock::duration delay) {
  worker_->reactor.set_deadline(*this, std::min(delay, expiry_ - Clock::now()));
}

void Handshake::expire(const std::string& hindrance) {
  stop(failure(Code::timed_out, "the handshake took more than {}, {}{}{}",
               time_limit_ == worker_->tuning.connect_timeout ? "connect.timeout" : "its timeout",
               time_text(time_limit_), hindrance.empty() ? "" : ". ", hindrance));
}

std::string Handshake::describe_step() const {
  if (preparation_.is_pending()) return preparation_.describe();
  if (!socket_) return "";
  if (socket_->is_proving()) return "proving the secret";
  return channel_ ? "trying " + channel_->link.info.provider : "agreeing on a provider";
}

void Handshake::on_broken(const Status& cause) noexcept {
  guarded([&] { give_up_attempt(with_descriptor_shortage(cause)); });
}

void Handshake::on_failure(const Status& cause) noexcept {
  guarded([&] { stop(cause); });
}

void Handshake::check_leftovers() const {
  const std::size_t kept = worker_->meters.own.unexpected_bytes.get();
  if (kept <= worker_->tuning.leftover_budget) return;
  const Status refusal =
      failure(Code::out_of_resources,
              "no new connections while {} of messages from ended ones wait for a receive or a handler. Receive "
              "them, or raise protocol.leftover_budget from {}",
              size_text(kept), size_text(worker_->tuning.leftover_budget));
  worker_->log.warn_once("leftovers", refusal.message());
  throw Error(refusal);
}

std::string Handshake::create_channel(Rail& rail, bool is_dialler) {
  const Address local = socket_->local();
  heddle_address address{};
  auto channel = std::make_shared<Channel>(*worker_, rail);
  worker_->poller.add(channel, local, is_dialler, address);
  channel_ = std::move(channel);
  channel_->link.watcher = this;
  channel_->link.info.peer_address = socket_->peer().text();
  return {reinterpret_cast<const char*>(address.bytes), std::min<std::size_t>(address.length, sizeof address.bytes)};
}

heddle_address Handshake::address_from(std::string_view bytes) {
  heddle_address address{.length = static_cast<std::uint32_t>(bytes.size())};
  if (bytes.size() > sizeof address.bytes) {
    raise(Code::protocol_error, "the peer's address has {} bytes, and the limit is {}", bytes.size(),
          sizeof address.bytes);
  }
  bytes.copy(reinterpret_cast<char*>(address.bytes), bytes.size());
  return address;
}

Handshake::PeerRoute Handshake::peek_at_route(Frame frame) {
  frame.field<Terms>();
  return {address_from(frame.text()), frame.optional_field<std::uint32_t>()};
}

void Handshake::connect_channel(Frame& frame) {
  const auto terms = frame.field<Terms>();
  channel_->connect(terms, address_from(frame.text()));
}

void Handshake::drop_channel(const Status& why) noexcept {
  preparation_.cancel();
  if (!channel_) return;
  channel_->link.watcher = nullptr;
  std::exchange(channel_, nullptr)->stop(why);
}

Endpoint Handshake::establish(const Status& broken) {
  EndpointInfo& info = channel_->link.info;
  info.greeting = std::move(greeting_);
  info.peer_host = std::move(peer_host_);
  info.authenticated = socket_->is_authenticated();
  info.encrypted = info.authenticated && gives_socket_away() && !channel_->link.has(feature::clear_data);
  worker_->log.write(LogLevel::info, "connected to {} over {} on {}, path {}", info.peer_address, info.provider,
                     info.device, info.path);
  Endpoint endpoint = Session::start(*worker_, socket_, channel_, broken);
  worker_->reactor.remove(*this);
  return endpoint;
}

void Handshake::hang_up(const Status& cause) noexcept {
  drop_channel(cause);
  if (socket_) socket_->hang_up(cause);
  socket_.reset();
  worker_->reactor.remove(*this);
}

}  // namespace heddle::detail
