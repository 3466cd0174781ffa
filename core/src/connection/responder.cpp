#include "connection/responder.hpp"

#include <algorithm>

#include "config/values.hpp"
#include "connection/lobby.hpp"

namespace heddle::detail {
namespace {

// A hello follows its connection at once, unless the dialler is busy, and then it loses little by dialling again.
constexpr std::chrono::milliseconds grace_for_hello(20);
constexpr std::chrono::milliseconds between_looks(100);
constexpr std::chrono::milliseconds between_looks_for_room(10);
constexpr const char* no_place_with_worker =
    "listen.pending connections wait for the worker that this one is assigned to. That worker must make progress and "
    "call accept";

}  // namespace

void Responder::start(Arrival arrival, const Status& refusal) {
  socket_ = std::move(arrival.socket);
  place_ = std::move(arrival.place);
  greeted_ = was_assigned_ = arrival.is_greeted;
  peer_host_ = std::move(arrival.peer_host);
  greeting_ = std::move(arrival.greeting);
  if (!refusal.ok()) throw Error(refusal);
  greeted_ ? check_leftovers() : check_dialler();
  socket_->attach(*worker_);
  heard_ = Clock::now() - socket_->silence();
  worker_->reactor.add(shared_from_this());
  expiry_ = from_now(time_limit_);
  look_again_in(greeted_ ? between_looks : worker_->tuning.listen_silence);
  socket_->watch_input(*this);
  on_ready();
}

bool Responder::is_on_this_host() const {
  return socket_->peer().same_host(socket_->local()) || socket_->peer().is_own();
}

/// Before anything that it has sent is read.
void Responder::check_dialler() {
  grace_ = grace_for_hello;
  if (!lobby_.secret().empty()) return socket_->require_secret(lobby_.secret(), false);
  if (worker_->tuning.is_open || is_on_this_host()) return;
  raise(Code::access_denied,
        "with no secret, a listener admits only diallers on its own host, and {} is on another. {}. Or, on a network "
        "that you trust, give the listener HEDDLE_SECURITY_OPEN=true",
        socket_->peer().text(), secret_remedy);
}

void Responder::on_ready() {
  if (socket_ && socket_->is_proving()) prove_secret();
  if (socket_ && !socket_->is_proving()) Handshake::on_ready();
}

void Responder::prove_secret() {
  const bool had_answered = socket_->has_begun_proof();
  if (socket_->prove_secret() == Tls::Proof::absent)
    raise(Code::access_denied, "the listener has a secret, and the dialler has none. {}", secret_remedy);
  if (had_answered || !socket_->has_begun_proof()) return;
  // Its hello cannot come before our answer has reached it. Anyone may replay what we have answered, so it gets no
  // more.
  heard_ = Clock::now();
  grace_ = std::min<Clock::duration>(grace_for_hello + 2 * socket_->round_trip(), worker_->tuning.listen_silence);
  lobby_.on_heard(*this);
}

bool Responder::is_idle(Clock::time_point now) const noexcept {
  // It is our own provider that we wait for.
  if (dialler_is_ready_ || preparation_.is_pending() || address_) return false;
  // A dialler says nothing while it tests a route.
  const std::chrono::seconds for_proof(route_count_ && connected_ ? 3 : 0);
  return now - heard_ >= (greeted_ ? worker_->tuning.listen_silence + for_proof : grace_);
}

void Responder::make_way() {
  on_ready();
  if (!socket_ || !is_idle(Clock::now())) return;
  send_away({Code::timed_out, "it was silent while other diallers waited for one of the listen.pending places"});
}

void Responder::on_deadline() {
  if (!greeted_) {
    on_ready();
    if (!socket_ || greeted_) return;
    return send_away(failure(Code::timed_out, "it sent no hello within listen.silence, {}",
                             time_text(std::min(time_limit_, worker_->tuning.listen_silence))));
  }
  if (Clock::now() >= expiry_) return expire(is_paused_ ? no_place_with_worker : "");
  if (is_paused_) return hand_over();
  look_again_in(between_looks);
  // A provider that has no descriptor to accept its connection with may try for ever, and say nothing.
  if (channel_ && !connected_ && !Descriptor::any()) {
    give_up_attempt(with_descriptor_shortage({Code::out_of_resources, "the provider cannot accept the connection"}));
  }
  // Addresses that do not resolve wait for each other, and the dialler must have time for its next provider. Looks are
  // counted, since our own caller may have been busy.
  looks_at_own_side_ = address_ ? looks_at_own_side_ + 1 : 0;
  if (looks_at_own_side_ * between_looks >= std::chrono::seconds(5)) {
    route_count_.reset();
    give_up_attempt({Code::timed_out, "its own side of the connection was not ready within 5 s"});
  }
  // Its listener cannot reach it here.
  if (was_assigned_ && !has_room(worker_->inbox->places, worker_->tuning)) make_way();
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
    worker_->log.warn_once("declined", fmt::format("the dialler at {} left without a provider in common. Its last: {}",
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
  destination_ = lobby_.direct(socket_->peer().text(), greeting_);
  if (Inbox::of(destination_)) return hand_over();
  check_leftovers();
  look_again_in(between_looks);
}

/// No provider is involved yet, so the socket is all that changes hands. While the other worker has no room, it waits
/// here, where it can be sent away: so a worker that has stalled cannot keep all the listener's places.
void Responder::hand_over() {
  const Inbox& inbox = *Inbox::of(destination_);
  const bool was_paused = std::exchange(is_paused_, !has_room(inbox.places, worker_->tuning));
  if (is_paused_) {
    if (!was_paused) socket_->send(FrameKind::full, no_place_with_worker);
    if (Clock::now() - heard_ >= worker_->tuning.listen_silence)
      worker_->log.warn_once("assigned", fmt::format("a dialler is kept waiting: {}", no_place_with_worker));
    socket_->unwatch();
    return look_again_in(between_looks_for_room);
  }
  auto arrival = std::make_shared<Arrival>(Arrival{nullptr, inbox.places, true, peer_host_, greeting_});
  socket_->detach();
  arrival->socket = std::move(socket_);
  // A job runs only on its worker's thread, and only while that worker lives.
  auto* const other = static_cast<WorkerParts*>(inbox.worker());
  const Status posted = destination_.post([other, arrival] { other->lobby->admit(std::move(*arrival)); });
  if (!posted.ok()) {
    socket_ = std::move(arrival->socket);
    raise(posted.code(), "the worker that was to take the connection {}",
          posted.code() == Code::full ? "has worker.mailbox jobs waiting" : "is gone");
  }
  place_.reset();
  leave<Responder>(*this);
  worker_->reactor.remove(*this);
}

void Responder::on_propose(Frame& frame) {
  ++attempt_;
  if (frame.field<std::uint32_t>() != attempt_ || attempt_ > max_attempts) frame.reject_as_unexpected();
  drop_channel(Status(Code::cancelled));
  connected_ = dialler_is_ready_ = false;
  declined_ = {};
  route_count_.reset();
  address_.reset();
  provider_ = frame.text();
  proposal_ = std::move(frame);
  find_proposed(0, "");
}

void Responder::find_proposed(std::size_t next_entry, const std::string& problems) {
  const std::vector<std::string> entries = worker_->environment->catalog().entries_for(provider_);
  if (next_entry == entries.size()) {
    const std::string& setting = worker_->environment->settings().get("provider");
    std::string why = problems.empty() ? "not on offer with provider = " + setting : problems;
    // They name this host's devices and folders, which are no stranger's business.
    if (!problems.empty() && !socket_->is_authenticated() && !is_on_this_host()) {
      worker_->log.write(LogLevel::info, "cannot use {}: {}", printable(provider_), problems);
      why = "it has no usable device for that. Run `heddle info` there";
    }
    return give_up_attempt(with_descriptor_shortage({Code::provider_unavailable, why}));
  }
  preparation_.list(entries[next_entry], [this, next_entry, problems](const Choices& choices) {
    const auto found = std::ranges::find(choices.candidates, provider_, &Candidate::name);
    if (found == choices.candidates.end())
      return find_proposed(next_entry + 1, choices.candidates.empty() ? join(choices.problems, "; ") : problems);
    const auto go_on = [this, candidate = *found](const Routes& routes, const Status& problem) {
      routes ? open_route(candidate, routes) : give_up_attempt(with_descriptor_shortage(problem));
    };
    preparation_.find_routes(*found, socket_->local(), go_on);
  });
}

void Responder::open_route(const Candidate& candidate, const Routes& routes) {
  // If none can reach the dialler, the provider will say why.
  std::string route = routes->front().name;
  if (!route.empty()) {
    const PeerRoute wanted = peek_at_route(*proposal_);
    if (wanted.number) worker_->setup->routes().note_failure(provider_);
    const std::vector<Route> fitting = routes_to(candidate.table, *routes, wanted.address);
    route_count_ = static_cast<std::uint32_t>(fitting.size());
    if (!fitting.empty()) route = fitting[wanted.number.value_or(0) % fitting.size()].name;
  }
  preparation_.open(
      candidate, route, socket_->local(), [this, candidate, routes, route](Rail* rail, const Status& problem) {
        rail ? agree(*rail, candidate, routes, route) : give_up_attempt(with_descriptor_shortage(problem));
      });
}

void Responder::agree(Rail& rail, const Candidate& candidate, const Routes& routes, const std::string& route) {
  heard_ = Clock::now();  // the dialler had nothing to say meanwhile
  try {
    address_ = create_channel(rail, candidate, routes, route);
    connect_channel(*proposal_);
    // The dialler will test the route at once, and a packet that came too early would be resent only much later.
    if (!route_count_) send_agreement();
  } catch (const Error& error) {
    give_up_attempt(with_descriptor_shortage(error.status()));
  }
}

void Responder::send_agreement() {
  heard_ = Clock::now();
  send_with(route_count_, FrameKind::agree, attempt_, host_name(), channel_->link.terms,
            *std::exchange(address_, std::nullopt));
}

void Responder::give_up_attempt(const Status& why) {
  worker_->log.write(LogLevel::info, "declined a provider for {}: {}", socket_->peer().text(), why.message());
  drop_channel(why);
  declined_ = why;
  heard_ = Clock::now();
  connected_ = false;
  address_.reset();
  if (route_count_) worker_->setup->routes().note_failure(provider_);
  send_with(route_count_, FrameKind::decline, attempt_, printable(why.message()),
            printable(worker_->environment->settings().get("provider")),
            static_cast<std::uint8_t>(why.code() == Code::out_of_resources));
}

void Responder::on_connected() noexcept {
  guarded([&] {
    connected_ = true;
    if (address_) send_agreement();
    finish_if_ready();
  });
}

void Responder::finish_if_ready() {
  if (!connected_ || !dialler_is_ready_) return;
  socket_->send(FrameKind::ready, attempt_);
  lobby_.on_established(establish(), std::move(place_));
  leave<Responder>(*this);
}

/// Only the first of each kind of refusal is a warning, or a stranger could fill the log.
void Responder::log_drop(const Status& cause) noexcept try {
  const std::string_view why = cause.message();
  const std::string step = greeted_ || socket_->is_proving() ? ", while " + describe_step() : "";
  const std::string line = fmt::format("dropped the dialler at {}{}: {}", socket_->peer().text(), step, why);
  if (cause.code() == Code::access_denied) worker_->log.warn_once(why.substr(0, why.find(',')), line);
  worker_->log.write(LogLevel::info, "{}", line);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is still counted
}

void Responder::stop(const Status& cause) noexcept {
  if (socket_) log_drop(cause);
  hang_up(cause);
  place_.reset();
  leave<Responder>(*this);
  worker_->meters.dropped_diallers.add();
}

}  // namespace heddle::detail
