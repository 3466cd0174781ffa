// The life of an engine and of its requests. Progress is in progress.cpp.
#include "worker/engine.hpp"

#include <deque>
#include <mutex>

#include "connection/lobby.hpp"
#include "connection/session.hpp"
#include "memory/context_memory.hpp"
#include "memory/exposure.hpp"
#include "protocol/channel.hpp"
#include "worker/transport.hpp"

namespace heddle::detail {
namespace {

/// An operation that succeeds at once holds nothing, yet must be able to tell later that its worker is gone. So each
/// worker leaves these eight bytes behind for good.
Engine*& new_home(Engine* engine) {
  static std::mutex mutex;
  static auto& homes = *new std::deque<Engine*>;
  const std::lock_guard lock(mutex);
  return homes.emplace_back(engine);
}

}  // namespace

Engine::Engine(std::shared_ptr<Environment> environment, std::string device)
    : home_(new_home(this)),
      environment_(std::move(environment)),
      device_(std::move(device)),
      inbox_(std::make_shared<Inbox>(*this, tuning().mailbox)),
      store_(*this),
      matcher_(*this),
      handlers_(*this) {
  wake_for(reactor_.descriptor());
  wake_for(inbox_->descriptor());
  lobby_ = std::make_shared<Lobby>(*this);
  reactor_.add(lobby_);
}

Engine::~Engine() = default;

void Engine::destroy() noexcept { delete this; }

void Engine::shut_down() noexcept {
  home_ = nullptr;
  holds_ += requests_.leave_fast_path();
  const Status cause(Code::cancelled, "the worker was destroyed");
  reactor_.shut_down(cause);
  lobby_.reset();
  end_all(drainers_, cause);
  for (const auto& [secret, region] : regions_) region->shut_down();
  disturb();
  transports_.clear();
  matcher_.shut_down(cause);
  // Last, because a callable's destructor is the caller's code, and may use any handle.
  handlers_.shut_down();
  store_.trim();
  callbacks_.splice(callbacks_.begin(), due_callbacks_);
  while (!callbacks_.empty()) {
    Request& request = callbacks_.front();
    callbacks_.pop_front();
    run_callback(request, false);
  }
  inbox_->close();
  host_epoll_ = {};
  alarm_ = {};
}

Request& Engine::no_memory() noexcept {
  static Request request{.status = Status(Code::out_of_resources)};
  return request;
}

Ticket Engine::ended(Status status, Meter* meter) noexcept {
  if (status.ok()) return {nullptr, &home_};
  (meter ? *meter : meters_.own).note_failure(status.code());
  return ticket(begin_ended(std::move(status)));
}

Request* Engine::begin_ended(Status status) noexcept {
  Request* request = begin(Step::ended);
  if (!request) return nullptr;
  request->status = std::move(status);
  request->mark_ended();
  return request;
}

Ticket Engine::wait_in(RequestQueue& queue) noexcept {
  Request* request = begin(Step::waiting);
  if (request) queue.push_back(*request);
  return ticket(request);
}

bool Engine::load_list(Request& request, const Payload& list) noexcept try {
  request.length = list.append_to(request.pieces);
  if (!request.pieces.empty()) request.data = request.pieces.front().data;
  if (request.pieces.size() == 1) request.pieces.clear();
  return true;
} catch (...) {
  return !withdraw(request, current_failure());
}

void Engine::adopt(Request& parent, Request& child) noexcept {
  if (!child.engine) {
    parent.status = child.status;
    return;
  }
  ++parent.in_flight;
  child.owner = Owner::parent;
  child.parent = parent.id;
  if (child.step == Step::ended) child.engine->notify(child);
}

void Engine::tell_parent(const Request& child) noexcept {
  Request* parent = requests_.find(child.parent);
  if (!parent || parent->step == Step::ended) return;
  if (parent->status.ok() && !child.is_excused) parent->status = child.status;
  if (parent->companion == &child) {
    parent->companion = nullptr;
    parent->started = true;
  }
  --parent->in_flight;
  if (parent->channel) return parent->channel->on_child_ended(*parent);
  if (parent->in_flight == 0) end(*parent);
}

void Engine::end(Request& request) noexcept {
  if (!request.status.ok() && request.owner != Owner::core && request.owner != Owner::parent) [[unlikely]]
    (request.channel ? request.channel->meter() : meters_.own).note_failure(request.status.code());
  if (request.is_timed) [[unlikely]]
    request.TimerHook::unlink();
  request.mark_ended();
  request.channel = nullptr;
  request.lease.reset();
  leave<InQueue>(request);
  leave<OnChannel>(request);
  if (request.owner != Owner::handle) notify(request);
}

void Engine::end(Request& request, Status status) noexcept {
  request.status = std::move(status);
  end(request);
}

void Engine::end_all(RequestQueue& queue, const Status& status) noexcept {
  while (!queue.empty()) end(queue.front(), status);
}

void Engine::notify(Request& request) noexcept {
  if (request.owner == Owner::callback || request.owner == Owner::awaiter) {
    if (request.owner == Owner::callback && !request.status.ok()) Fence::expect_report(request.fence_entry);
    disturb();
    return callbacks_.push_back(request);
  }
  if (request.owner == Owner::parent) tell_parent(request);
  if (request.owner == Owner::detached && !request.status.ok()) {
    meters_.detached_failures.add();
    log().write(LogLevel::warning, "a detached operation failed: {}", request.status.message());
  }
  recycle(request);
}

void Engine::recycle(Request& request) noexcept {
  if (request.endpoint) [[unlikely]]
    request.endpoint = {};
  requests_.give_back(request);
  if (!home_) [[unlikely]]
    release();
}

Endpoint Engine::endpoint(EndpointId id) const noexcept {
  const auto found = endpoints_.find(id);
  std::shared_ptr<Session> session = found == endpoints_.end() ? nullptr : found->second.lock();
  Channel* channel = session ? &session->channel() : nullptr;
  return {channel, std::move(session)};
}

Transport& Engine::transport_for(const Candidate& candidate, const Address& local) {
  for (Transport& transport : transports_) {
    if (transport.serves(candidate.name, local)) return transport;
  }
  std::forward_list<Transport> opened;
  const auto open = [&] { opened.emplace_front(*environment_, candidate, device_, local); };
  environment_->memory().with_room(nullptr, ContextMemory::queues, open);
  wake_for(opened.front().wait_descriptor());
  // This may be in the middle of a walk over them, which a list survives.
  transports_.splice_after(transports_.before_begin(), opened);
  disturb();
  return transports_.front();
}

}  // namespace heddle::detail
