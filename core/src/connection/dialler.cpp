#include "connection/dialler.hpp"

#include <algorithm>

#include "config/values.hpp"

namespace heddle::detail {
namespace {

constexpr std::uint32_t max_restarts = 64;
constexpr std::chrono::milliseconds shortest_rest(10);
constexpr std::chrono::milliseconds longest_rest(1000);

}  // namespace

Ticket Dialler::start(WorkerParts& worker, std::string_view address, const ConnectOptions& options) {
  const auto target = Address::split(address);
  if (target.second == 0)
    raise(Code::invalid_argument, "cannot connect to {}: 0 is no port to dial", printable(address));
  const auto dialler = std::make_shared<Dialler>(worker, address, options);
  const Ticket ticket = worker.completions.wait_in(dialler->waiter_);
  if (dialler->waiter_.empty()) return ticket;
  ticket.request->expect_endpoint();
  ticket.request->driver = dialler.get();
  dialler->guarded([&] {
    worker.reactor.add(dialler);
    dialler->look_again_in(Clock::duration::max());
    dialler->look_up(target.first, target.second, options.from);
  });
  return ticket;
}

Dialler::Dialler(WorkerParts& worker, std::string_view address, const ConnectOptions& options)
    : Handshake(worker, true),
      address_(printable(address)),
      secret_(worker.environment->secret(options.secret)),
      entries_(worker.environment->catalog().preference()) {
  if (options.greeting.size() > max_greeting) {
    raise(Code::invalid_argument, "the greeting has {} bytes, and the limit is {}", options.greeting.size(),
          max_greeting);
  }
  if (!worker.refusal.ok()) throw Error(worker.refusal);
  if (options.timeout != no_timeout) time_limit_ = options.timeout;
  check_leftovers();
  greeting_ = options.greeting;
  peer_name_ = options.peer_name;
  expiry_ = from_now(time_limit_);
}

void Dialler::look_up(const std::string& host, std::uint16_t port, const std::string& from) {
  preparation_.look_up(host, port, [this, from](const std::vector<Address>& targets) {
    const auto go_on = [this, targets](std::vector<Address> sources) {
      race_.reset(targets, std::move(sources));
      check_providers();
    };
    from.empty() ? go_on({}) : preparation_.look_up(from, 0, go_on);
  });
}

/// If providers were named and none has a device, that is the error, whatever may be wrong with the listener.
void Dialler::check_providers() {
  worker_->environment->catalog().is_automatic() ? dial() : find_candidate(&Dialler::dial_if_any_provider);
}

void Dialler::dial_if_any_provider() {
  if (candidates_.empty()) raise_no_provider(problems_);
  dial();
}

void Dialler::dial() {
  stage_ = Stage::dialling;
  socket_ = race_.advance();
  look_again_in(socket_ ? Clock::duration::max() : race_.patience());
  if (!socket_) return;
  socket_->watch_input(*this);
  if (secret_.empty()) return greet();
  stage_ = Stage::proving;
  socket_->require_secret(secret_, true);
  on_ready();
}

/// A listener that answers in the clear can only be turning us away, and `handle` allows nothing else.
void Dialler::prove_secret() {
  if (socket_->prove_secret() == Tls::Proof::done) greet();
}

void Dialler::greet() {
  socket_->send(FrameKind::hello, host_name(), greeting_);
  propose_next();
}

void Dialler::on_ready() {
  if (stage_ != Stage::dialling) read_frames();
  if (stage_ == Stage::dialling) dial();
}

void Dialler::read_frames() try {
  if (socket_ && socket_->is_proving()) prove_secret();
  if (socket_ && !socket_->is_proving()) Handshake::on_ready();
} catch (const Error& error) {
  // In the middle of TLS, a listener has no other way to say `again`.
  if (error.code() != Code::peer_lost || !socket_ || !socket_->is_authenticated() || has_heard_) throw;
  start_over("it hung up while we proved the secret");
}

void Dialler::start_over(std::string_view why) {
  if (why_full_.empty() && ++restarts_ > max_restarts) {
    raise(Code::refused, "the listener sent us away {} times, saying: {}", restarts_, printable(why));
  }
  race_.repeat(socket_->peer());
  drop_channel(Status(Code::cancelled));
  socket_.reset();
  stage_ = Stage::dialling;
  attempt_ = stale_frames_ = 0;
  has_heard_ = false;
  next_entry_ = 0;
  candidates_.clear();
  search_ = {};
  search_expiry_ = Clock::time_point::max();
  problems_.clear();
  broken_ = {};
  if (why_full_.empty()) return;
  stage_ = Stage::resting;
  look_again_in(rest_ = std::clamp<Clock::duration>(2 * rest_, shortest_rest, longest_rest));
}

void Dialler::on_deadline() {
  if (Clock::now() >= expiry_) return expire(hindrance());
  look_again_in(Clock::duration::max());
  if (stage_ == Stage::resting || stage_ == Stage::dialling) return dial();
  if (stage_ != Stage::connecting) return;
  // It may have connected while our own caller was busy.
  const std::shared_ptr<Channel> slow = channel_;
  worker_->poller.poll_until_empty();
  if (channel_ == slow && stage_ == Stage::connecting)
    give_up_attempt(failure(Code::timed_out, "it did not connect in time. {}", hindrance()));
}

std::string Dialler::hindrance() const {
  if (!why_full_.empty()) return "The listener is full: " + why_full_;
  if (stage_ == Stage::dialling)
    return "Nothing answers there: the host may be down, or a firewall may drop the packets" + race_.failures();
  if (preparation_.is_pending()) return "";
  if (stage_ != Stage::connecting) return "Both sides must make progress";
  const std::vector<Detail>& details = channel_->whole_info().details;
  const auto port = std::ranges::find(details, HEDDLE_DETAIL_DATA_ADDRESS, &Detail::name);
  if (port == details.end()) return "The listener has agreed, but the provider's own path to it does not answer";
  return fmt::format(
      "The listener has agreed, but this provider also needs to reach {}, which does not answer. Let that port through "
      "any firewall or NAT, or use the provider tcp, which needs only the listener's",
      port->value);
}

bool Dialler::has_other_candidates() const noexcept { return candidates_.size() > 1 || next_entry_ < entries_.size(); }

/// Looks at an entry of the preference list only when those before it have failed, so that its plugin may stay
/// unloaded.
void Dialler::find_candidate(void (Dialler::*then)()) {
  if (!candidates_.empty() || next_entry_ == entries_.size()) return (this->*then)();
  preparation_.list(entries_[next_entry_++], [this, then](const Choices& choices) {
    candidates_.assign(choices.candidates.begin(), choices.candidates.end());
    if (candidates_.empty()) {
      problems_.insert(problems_.end(), choices.problems.begin(), choices.problems.end());
      passed_over_a_card_ |= choices.has_unusable_card;
    }
    find_candidate(then);
  });
}

void Dialler::propose_next() {
  stage_ = Stage::preparing;
  find_candidate(&Dialler::open_candidate);
}

void Dialler::open_candidate() {
  if (candidates_.empty() || attempt_ == max_attempts)
    raise(code_, "no provider works for both sides. {}", join(problems_, "; "));
  if (search_.is_active()) return open_route();
  preparation_.find_routes(candidates_.front(), socket_->local(), [this](const Routes& routes, const Status& problem) {
    if (!routes) return give_up_attempt(with_descriptor_shortage(problem));
    search_ = RouteSearch(routes);
    open_route();
  });
}

void Dialler::open_route() {
  listeners_routes_ = 1;
  preparation_.open(candidates_.front(), search_.own().name, socket_->local(),
                    [this](Rail* rail, const Status& problem) {
                      rail ? propose(*rail) : give_up_attempt(with_descriptor_shortage(problem));
                    });
}

void Dialler::propose(Rail& rail) {
  try {
    proposed_address_ = create_channel(rail, candidates_.front(), search_.routes(), search_.own().name);
    const auto route = search_.listeners() == 0 ? std::nullopt : std::optional(search_.listeners());
    send_with(route, FrameKind::propose, ++attempt_, candidates_.front().name, channel_->link.terms, proposed_address_);
    stage_ = Stage::proposed;
  } catch (const Error& error) {
    give_up_attempt(with_descriptor_shortage(error.status()));
  }
}

void Dialler::note_problem(const Status& why) {
  // With one provider to try, the failure of its best route is the answer. So is any shortage, which may pass.
  if (problems_.empty() || why.code() == Code::out_of_resources) {
    code_ = why.code();
  } else if (code_ != Code::out_of_resources && !search_.has_failed_before()) {
    code_ = Code::provider_unavailable;
  }
  std::string problem = candidates_.front().name + ": " + why.message();
  if (std::ranges::count(problems_, problem) == 0) problems_.push_back(std::move(problem));
}

/// Paths that drop packets must leave time for the next provider.
void Dialler::limit_search() {
  if (has_other_candidates()) search_expiry_ = std::min(search_expiry_, from_now(time_limit_ / 3));
}

bool Dialler::find_next_route() {
  if (!search_.is_active() || search_.own().name.empty() || !listeners_routes_) return false;
  worker_->setup->routes().note_failure(candidates_.front().name);
  const Route tried = search_.own();
  search_.advance(*listeners_routes_);
  limit_search();
  if (*listeners_routes_ == 0) {
    // The listener is on no network of this kind, so our other routes to such a one need not be opened.
    const heddle_address refused = address_from(proposed_address_);
    const auto is_alike = [&](const Route& route) {
      return reach_of(candidates_.front().table, route, refused) != HEDDLE_REACH_NONE;
    };
    // One that cannot reach itself, as a limited member of a partition, says nothing of those that can reach it.
    if (is_alike(tried)) search_.drop_if(is_alike);
  }
  return search_.is_active() && Clock::now() < search_expiry_;
}

void Dialler::pass_over(const Status& why) {
  drop_channel(why);
  note_problem(why);
  if (find_next_route()) return;
  passed_over_a_card_ |= candidates_.front().rdma;
  candidates_.pop_front();
  search_ = {};
  search_expiry_ = Clock::time_point::max();
}

/// The listener may have broken the connection as it sent us away, so its word comes first.
void Dialler::on_broken(const Status& cause) noexcept {
  guarded([&] {
    const std::shared_ptr<Channel> broken = channel_;
    if (stage_ != Stage::ready) on_ready();
    if (channel_ == broken) Handshake::on_broken(cause);
  });
}

void Dialler::give_up_attempt(const Status& why) {
  // The listener may have finished, sent messages and gone. Its answer on the control socket decides.
  if (stage_ == Stage::ready) {
    broken_ = why;
    return;
  }
  pass_over(why);
  propose_next();
}

void Dialler::handle(Frame& frame) {
  has_heard_ = true;
  if (frame.kind() == FrameKind::abort) {
    // A `Peer` tells by these words whether to dial again.
    const Status why = read_abort(frame);
    if (why.code() == Code::access_denied) raise(why.code(), "the listener refused: {}", why.message());
    raise(Code::refused, "the listener {}: {}", why.code() == Code::refused ? "refused" : "gave up", why.message());
  }
  if (frame.kind() == FrameKind::again) return start_over(frame.text());
  if (frame.kind() == FrameKind::full) return void(why_full_ = printable(frame.text()));
  if (stage_ == Stage::proving) raise(Code::access_denied, "the listener has not proved the secret. {}", secret_remedy);
  const auto attempt = frame.field<std::uint32_t>();
  why_full_.clear();
  // An attempt that we gave up may still get its two answers.
  const std::uint32_t current = stage_ == Stage::preparing ? attempt_ + 1 : attempt_;
  if (attempt < current && ++stale_frames_ <= 2 * max_attempts) return;
  if (attempt != current || stage_ == Stage::preparing) frame.reject_as_unexpected();
  if (frame.kind() == FrameKind::agree && stage_ == Stage::proposed) return on_agree(frame);
  if (frame.kind() == FrameKind::ready && stage_ == Stage::ready) return succeed();
  if (frame.kind() != FrameKind::decline) frame.reject_as_unexpected();
  broken_ = {};
  const std::string reason = printable(frame.text());
  worker_->environment->catalog().add_peers_choice(frame.text(), entries_);
  const Code code = frame.field<std::uint8_t>() != 0 ? Code::out_of_resources : Code::provider_unavailable;
  listeners_routes_ = frame.optional_field<std::uint32_t>();
  pass_over(failure(code, "the listener declined: {}", reason));
  propose_next();
}

void Dialler::on_agree(Frame& frame) {
  peer_host_ = printable(frame.text());
  stage_ = Stage::connecting;
  limit_search();
  look_again_in(std::max<Clock::duration>(search_expiry_ - Clock::now(), time_limit_ / 10));
  try {
    listeners_routes_ = peek_at_route(frame).number;
    connect_channel(frame);
  } catch (const Error& error) {
    give_up_attempt(with_descriptor_shortage(error.status()));
  }
}

void Dialler::on_connected() noexcept {
  guarded([&] {
    socket_->send(FrameKind::ready, attempt_);
    stage_ = Stage::ready;
  });
}

/// The listener sends nothing before its `ready`. Finishing now means that no receive names a sender without a handle.
void Dialler::on_early_message() noexcept {
  if (stage_ == Stage::ready) guarded([&] { succeed(); });
}

void Dialler::succeed() {
  if (search_.has_failed_before()) {
    worker_->log.warn_once("route", fmt::format("reached {} from {}, after a better route had failed. {}", address_,
                                                search_.own().name, problems_.back()));
  }
  if (passed_over_a_card_ && worker_->environment->catalog().is_automatic()) {
    const std::string& chosen = candidates_.front().name;
    worker_->log.warn_once(
        "auto " + chosen, fmt::format("provider auto passed over an RDMA card and took {} for {}. {}", chosen, address_,
                                      join(problems_, "; ")));
  }
  Request& request = waiter_.front();
  request.endpoint = establish(broken_);
  worker_->completions.end(request);
}

Ticket Dialler::wind_up(const Status& cause, std::chrono::nanoseconds /*timeout*/) noexcept {
  guarded([&] { stop(cause); });
  return {};
}

void Dialler::withdraw(Request& /*connect*/, const Status& why) noexcept {
  guarded([&] { stop(why); });
}

Status Dialler::explain(const Status& cause) const noexcept try {
  const std::string step = stage_ == Stage::dialling ? "dialling" : describe_step();
  const std::string dialled = socket_ ? socket_->peer().text() : race_.describe();
  const bool is_named = dialled.empty() || dialled == address_;
  return failure(cause.code(), "cannot connect to {}{}{}{}: {}", address_, is_named ? "" : " (" + dialled + ")",
                 step.empty() ? "" : ", while ", step, cause.message());
} catch (const std::bad_alloc&) {
  return cause;
}

void Dialler::stop(const Status& cause) noexcept {
  const Status explained = explain(cause);
  race_.stop();
  // The listener may have given its end to the provider, which would not understand a frame.
  if (stage_ == Stage::ready && gives_socket_away()) socket_.reset();
  hang_up(cause);
  worker_->completions.end_all(waiter_, explained);
}

}  // namespace heddle::detail
