#include "connection/dialler.hpp"

#include <algorithm>

#include "config/values.hpp"

namespace heddle::detail {
namespace {

constexpr std::uint32_t max_restarts = 64;

}  // namespace

Ticket Dialler::start(WorkerParts& worker, std::string_view address, const ConnectOptions& options) {
  const auto dialler = std::make_shared<Dialler>(worker, address, options);
  const Ticket ticket = worker.completions.wait_in(dialler->waiter_);
  if (dialler->waiter_.empty()) return ticket;
  ticket.request->expect_endpoint();
  ticket.request->driver = dialler.get();
  dialler->guarded([&] {
    worker.reactor.add(dialler);
    worker.reactor.set_deadline(*dialler, dialler->time_limit_);
    dialler->dial_next();
  });
  return ticket;
}

Dialler::Dialler(WorkerParts& worker, std::string_view address, const ConnectOptions& options)
    : Handshake(worker), address_(printable(address)) {
  if (options.greeting.size() > max_greeting) {
    raise(Code::invalid_argument, "the greeting has {} bytes, and the limit is {}", options.greeting.size(),
          max_greeting);
  }
  if (!worker.refusal.ok()) throw Error(worker.refusal);
  if (options.timeout != no_timeout) time_limit_ = options.timeout;
  check_leftovers();
  greeting_ = options.greeting;
  targets_ = Address::resolve(address);
  if (targets_.front().port() == 0)
    raise(Code::invalid_argument, "cannot connect to {}: 0 is no port to dial", address_);
  std::ranges::reverse(targets_);
  if (!options.from.empty()) sources_ = Address::resolve_host(options.from, 0);
  worker.environment->catalog().require_a_device();
}

void Dialler::dial_next() {
  while (!socket_) {
    const Address target = targets_.back();
    targets_.pop_back();
    try {
      const auto source = std::ranges::find(sources_, target.family(), &Address::family);
      if (!sources_.empty() && source == sources_.end()) {
        raise(Code::invalid_argument, "the address to dial from is not of the same IP version as {}", target.text());
      }
      socket_ = ControlSocket::dial(*worker_, target, sources_.empty() ? nullptr : &*source);
    } catch (const Error&) {
      if (targets_.empty()) throw;
    }
  }
  socket_->watch_dialling(*this);
}

void Dialler::on_ready() {
  if (stage_ != Stage::dialling) {
    Handshake::on_ready();
    if (stage_ == Stage::dialling) dial_next();
    return;
  }
  try {
    socket_->check_dialled();
  } catch (const Error&) {
    socket_.reset();
    if (targets_.empty()) throw;
    return dial_next();
  }
  socket_->watch_input(*this);
  socket_->send(FrameKind::hello, host_name(), greeting_);
  propose_next();
}

void Dialler::start_over(Frame& frame) {
  if (++restarts_ > max_restarts) {
    raise(Code::refused, "the listener sent us away {} times, saying: {}", restarts_, printable(frame.text()));
  }
  targets_.push_back(socket_->peer());
  drop_channel(Status(Code::cancelled));
  socket_.reset();
  stage_ = Stage::dialling;
  attempt_ = stale_frames_ = 0;
  next_entry_ = 0;
  candidates_.clear();
  problems_.clear();
  broken_ = {};
}

/// Looks at an entry of the preference list only when those before it have failed, so that its plugin may stay
/// unloaded.
bool Dialler::find_candidate() {
  Catalog& catalog = worker_->environment->catalog();
  while (candidates_.empty() && next_entry_ < catalog.preference().size()) {
    Choices choices = catalog.choices(catalog.preference()[next_entry_++]);
    candidates_.assign(choices.candidates.begin(), choices.candidates.end());
    if (!candidates_.empty()) break;
    std::ranges::move(choices.problems, std::back_inserter(problems_));
    passed_over_a_card_ |= choices.has_unusable_card;
  }
  return !candidates_.empty();
}

void Dialler::propose_next() {
  while (attempt_ < max_attempts && find_candidate()) {
    try {
      const std::string address = create_channel(candidates_.front(), true);
      socket_->send(FrameKind::propose, ++attempt_, candidates_.front().name, channel_->link.terms, address);
      stage_ = Stage::proposed;
      return;
    } catch (const Error& error) {
      pass_over(with_descriptor_shortage(error.status()));
    }
  }
  raise(code_, "no provider works for both sides. {}", join(problems_, "; "));
}

void Dialler::pass_over(const Status& why) {
  drop_channel(why);
  // With one provider to try, its own failure is the answer.
  code_ = problems_.empty() ? why.code() : Code::provider_unavailable;
  problems_.push_back(candidates_.front().name + ": " + why.message());
  passed_over_a_card_ |= candidates_.front().rdma;
  candidates_.pop_front();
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
  if (frame.kind() == FrameKind::abort) {
    // A `Peer` tells by these words whether to dial again.
    const Status why = read_abort(frame);
    raise(Code::refused, "the listener {}: {}", why.code() == Code::refused ? "refused" : "gave up", why.message());
  }
  if (frame.kind() == FrameKind::again) return start_over(frame);
  const auto attempt = frame.field<std::uint32_t>();
  // An attempt that we gave up may still get its two answers.
  if (attempt < attempt_ && ++stale_frames_ <= 2 * max_attempts) return;
  if (attempt != attempt_) frame.reject_as_unexpected();
  if (frame.kind() == FrameKind::agree && stage_ == Stage::proposed) return on_agree(frame);
  if (frame.kind() == FrameKind::ready && stage_ == Stage::ready) return succeed();
  if (frame.kind() != FrameKind::decline) frame.reject_as_unexpected();
  broken_ = {};
  pass_over(failure(Code::provider_unavailable, "the listener declined: {}", printable(frame.text())));
  propose_next();
}

void Dialler::on_agree(Frame& frame) {
  peer_host_ = printable(frame.text());
  stage_ = Stage::connecting;
  try {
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

void Dialler::stop(const Status& cause) noexcept {
  hang_up(cause);
  worker_->completions.end_all(waiter_, failure(cause.code(), "cannot connect to {}: {}", address_, cause.message()));
}

}  // namespace heddle::detail
