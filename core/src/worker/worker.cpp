#include "heddle/worker.hpp"

#include "connection/acceptor.hpp"
#include "connection/dialler.hpp"
#include "connection/session.hpp"
#include "memory/exposure.hpp"
#include "worker/engine.hpp"

namespace heddle {

Worker::Worker(const Context& context, const WorkerOptions& options)
    : engine_(new detail::Engine(context.environment_, options.device)) {}

Worker::~Worker() {
  engine_->shut_down();
  engine_->release();
}

Listener Worker::listen(std::string_view address, const ListenOptions& options) {
  engine_->environment().catalog().require_a_device();
  Listener listener;
  listener.acceptor_ = detail::Acceptor::start(*engine_, address, options);
  return listener;
}

Operation<Endpoint> Worker::connect(std::string_view address, const ConnectOptions& options) noexcept {
  try {
    return Operation<Endpoint>(detail::Dialler::start(*engine_, address, options));
  } catch (...) {
    return Operation<Endpoint>(engine_->ended(detail::current_failure()));
  }
}

Operation<Received> Worker::recv(Match match, MutableBytes buffer) noexcept {
  return Operation<Received>(engine_->matcher().receive(match, buffer, nullptr));
}

Region Worker::expose(MutableBytes memory, Access access) {
  Region region;
  region.exposure_ = std::make_unique<detail::Exposure>(*engine_, memory, access);
  return region;
}

Region Worker::expose(Bytes memory) {
  return expose({const_cast<std::byte*>(memory.data()), memory.size()}, Access::read);
}

Endpoint Worker::endpoint(EndpointId id) const noexcept {
  const auto found = engine_->endpoints().find(id);
  std::shared_ptr<detail::Session> session = found == engine_->endpoints().end() ? nullptr : found->second.lock();
  detail::Channel* channel = session ? &session->channel() : nullptr;
  return {channel, std::move(session)};
}

std::size_t Worker::progress() noexcept { return engine_->progress(SIZE_MAX); }

std::size_t Worker::progress(std::size_t max_events) noexcept { return engine_->progress(max_events); }

int Worker::descriptor() { return engine_->descriptor(); }

bool Worker::arm() noexcept { return engine_->arm(); }

Mailbox Worker::mailbox() const noexcept {
  Mailbox mailbox;
  mailbox.inbox_ = engine_->inbox();
  return mailbox;
}

}  // namespace heddle
