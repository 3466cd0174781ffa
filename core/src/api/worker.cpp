#include "heddle/worker.hpp"

#include "connection/acceptor.hpp"
#include "connection/dialler.hpp"
#include "protocol/exposure.hpp"
#include "worker/engine.hpp"

namespace heddle {

Worker::Worker(const Context& context, const WorkerOptions& options) try
    : engine_(new detail::Engine(context.environment_, options.device)) {
} catch (...) {
  detail::raise_as_error();
}

Worker::~Worker() { engine_->shut_down(); }

Context Worker::context() const noexcept { return Context(engine_->environment); }

Listener Worker::listen(std::string_view address, const ListenOptions& options) try {
  if (!engine_->refusal.ok()) throw Error(engine_->refusal);
  engine_->environment->catalog().require_a_device();
  Listener listener;
  listener.acceptor_ = detail::Acceptor::start(*engine_, address, options);
  return listener;
} catch (...) {
  detail::raise_as_error();
}

Operation<Endpoint> Worker::connect(std::string_view address, const ConnectOptions& options) noexcept {
  try {
    return Operation<Endpoint>(detail::Dialler::start(*engine_, address, options));
  } catch (...) {
    return Operation<Endpoint>(engine_->completions.ended(detail::current_failure()));
  }
}

Operation<Endpoint> Worker::accept(const Options& options) noexcept {
  return Operation<Endpoint>(engine_->lobby->accept(options.timeout));
}

detail::Ticket detail::receive(Engine& engine, Match match, MutableBytes buffer) noexcept {
  return engine.matcher.receive(match, buffer, nullptr);
}

Operation<Received> Worker::recv(Match match, MutableBytes buffer, const Options& options) noexcept {
  return Operation<Received>(engine_->matcher.receive(match, buffer, nullptr, options.timeout));
}

Operation<Received> Worker::recv(Match match, Scatter buffers, const Options& options) noexcept {
  return Operation<Received>(engine_->matcher.receive(match, buffers, nullptr, options.timeout));
}

Operation<Received> Worker::probe(Match match, const Options& options) noexcept {
  return Operation<Received>(engine_->matcher.probe(match, nullptr, options.timeout, false));
}

Operation<Message> Worker::claim(Match match, const Options& options) noexcept {
  return Operation<Message>(engine_->matcher.probe(match, nullptr, options.timeout, true));
}

void Worker::set_handler(HandlerId id, Handler handler) try {
  engine_->handlers.set(id, std::move(handler));
} catch (...) {
  detail::raise_as_error();
}

void Worker::set_default_handler(Handler handler) try {
  engine_->handlers.set(std::nullopt, std::move(handler));
} catch (...) {
  detail::raise_as_error();
}

Region Worker::expose(MutableBytes memory, Access access, const ExposeOptions& options) try {
  Region region;
  region.exposure_ = std::make_unique<detail::Exposure>(engine_->completions, engine_->pipelines, *engine_->environment,
                                                        memory, access, options);
  engine_->regions.push_back(*region.exposure_);
  return region;
} catch (...) {
  detail::raise_as_error();
}

Region Worker::expose(Bytes memory) {
  return expose({const_cast<std::byte*>(memory.data()), memory.size()}, Access::read);
}

Operation<> Worker::timer(std::chrono::nanoseconds delay) noexcept {
  return Operation<>(engine_->completions.alarm(delay));
}

Endpoint Worker::endpoint(EndpointId id) const noexcept { return engine_->endpoint(id); }

Operation<> Worker::shutdown(const Options& options) noexcept {
  return Operation<>(engine_->shutdown.start(options.timeout));
}

std::size_t Worker::progress() noexcept { return engine_->progress(); }

std::size_t Worker::progress(std::size_t max_events) noexcept { return engine_->progress(max_events); }

Status Worker::wait_for(std::chrono::nanoseconds limit) noexcept { return engine_->wait(limit); }

int Worker::descriptor() try { return engine_->sleeper.descriptor(); } catch (...) {
  detail::raise_as_error();
}

bool Worker::arm() noexcept { return engine_->sleeper.arm(); }

Mailbox Worker::mailbox() const noexcept {
  Mailbox mailbox;
  mailbox.inbox_ = engine_->inbox;
  return mailbox;
}

std::vector<EndpointId> Worker::peers() const try { return engine_->meters.peers(); } catch (...) {
  detail::raise_as_error();
}

bool Worker::read_counters(EndpointId peer, Counters& counters) const noexcept {
  return engine_->meters.read(peer, counters);
}

}  // namespace heddle
