#include "connection/handshake.hpp"

#include "connection/lane_dialler.hpp"
#include "connection/lane_responder.hpp"
#include "connection/session.hpp"
#include "connection/setup_queue.hpp"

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

std::string Handshake::create_channel(Rail& rail, const Candidate& candidate, const Routes& routes,
                                      const std::string& route) {
  const Address local = socket_->local();
  heddle_address address{};
  const RouteCache::Entry* const known = worker_->setup->routes().find(candidate.name, local);
  plan_ = std::make_unique<RailPlan>(worker_->tuning, candidate, rail, known ? known->ever : routes, route, local);
  const std::uint64_t features = plan_->features();
  if (features == 0) plan_.reset();
  auto channel = std::make_shared<Channel>(*worker_, rail, features);
  worker_->poller.add(channel, local, is_dialler_, address);
  channel_ = std::move(channel);
  channel_->link.watcher = this;
  channel_->link.info.peer_address = socket_->peer().text();
  return std::string(bytes_of_address(address));
}

Handshake::PeerRoute Handshake::peek_at_route(Frame frame) {
  frame.field<Terms>();
  return {address_from(frame.text()), frame.optional_field<std::uint32_t>()};
}

void Handshake::connect_channel(Frame& frame) {
  const auto terms = frame.field<Terms>();
  channel_->connect(terms, address_from(frame.text()));
  if (!channel_->link.has(feature::rails | feature::lanes)) return plan_.reset();
  channel_->form_bond(plan_->first, plan_->route(plan_->first) != nullptr, plan_->most_rails);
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
  std::shared_ptr<LaneOpener> opener;
  if (plan_ && is_dialler_) opener = std::make_shared<LaneDialler>(*worker_, channel_, std::move(*plan_));
  if (plan_ && !is_dialler_) opener = std::make_shared<LaneResponder>(*worker_, channel_, std::move(*plan_));
  Endpoint endpoint = Session::start(*worker_, socket_, channel_, std::move(opener), broken);
  worker_->matcher.on_connected(is_dialler_ ? peer_name_ : info.greeting, Channel::of(endpoint).source, endpoint);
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
