#include "rpc/router.hpp"

#include <map>
#include <mutex>

#include "rpc/caller.hpp"
#include "rpc/session.hpp"

namespace heddle::rpc::detail {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<const Worker*, std::weak_ptr<Router>> routers;
};

/// Never destroyed, since a worker may be a static object.
Registry& registry() {
  static auto& all = *new Registry;
  return all;
}

/// For a request on a connection that its service has let go of.
[[gnu::cold, gnu::noinline]] void refuse_unserved(const Message& message) noexcept {
  const auto* const request = header_of<wire::PlainRequest>(message);
  if (!request) return;
  const wire::Answer answer{request->id, Code::unavailable};
  when_ended(message.sender().send_active(wire::Answer::handler, bytes_of(answer)), [](const Status&) {});
}

}  // namespace

std::shared_ptr<Router> Router::of(Worker& worker) {
  const std::lock_guard lock(registry().mutex);
  std::weak_ptr<Router>& entry = registry().routers[&worker];
  if (auto router = entry.lock()) return router;
  auto router = std::make_shared<Router>(worker);
  // The callback keeps the router alive for the handlers.
  router->begin(worker).then([router](const Status&) {});
  try {
    router->set_handlers();
  } catch (...) {
    for (HandlerId id = first_reserved_handler; id <= last_reserved_handler; ++id) worker.set_handler(id, {});
    throw;
  }
  entry = router;
  return router;
}

template <class Header>
void Router::set_request_handler() {
  worker_->set_handler(Header::handler, [this](Message&& message) {
    if (!message) __builtin_unreachable();
    Session* const session = sessions.find(message.sender_id());
    session ? session->on_request<Header>(message) : refuse_unserved(message);
  });
}

void Router::set_handlers() {
  set_request_handler<wire::PlainRequest>();
  set_request_handler<wire::Request>();
  worker_->set_handler(wire::Answer::handler, [this](Message&& message) {
    if (!message) __builtin_unreachable();
    if (Caller* const caller = callers.find(message.sender_id())) caller->on_answer(message);
  });
  worker_->set_handler(wire::Notice::handler, [this](const Message& message) { on_notice(message); });
}

void Router::on_notice(const Message& message) noexcept {
  const auto notice = message.header_as<wire::Notice>();
  if (!notice) return;
  if (Session* const session = sessions.find(message.sender_id())) session->on_notice(*notice);
  if (Caller* const caller = callers.find(message.sender_id())) caller->on_notice(*notice);
}

void Router::on_abandon() noexcept {
  const std::lock_guard lock(registry().mutex);
  registry().routers.erase(std::exchange(worker_, nullptr));
}

bool Router::note_goodbye(EndpointId id) noexcept try {
  dismissed_.insert(id);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void Router::forget_ended_goodbyes() noexcept {
  std::erase_if(dismissed_, [this](EndpointId id) { return !worker_->endpoint(id); });
}

Worker& Router::require_worker() const {
  if (!worker_) throw Error(Code::cancelled, "the worker was destroyed");
  return *worker_;
}

void Router::require_own(const Endpoint& endpoint) const {
  if (!endpoint) throw Error(Code::invalid_argument, "the endpoint handle is empty");
  if (!require_worker().endpoint(endpoint.id()))
    throw Error(Code::invalid_argument, "the endpoint is another worker's");
}

}  // namespace heddle::rpc::detail
