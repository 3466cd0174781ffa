#include "rpc/server.hpp"

#include "rpc/session.hpp"

namespace heddle::rpc::detail {

Server::Server(Worker& worker, const ServiceOptions& options)
    : max_calls(options.max_calls),
      // Sums of sizes then cannot overflow.
      max_bytes(std::min(options.max_bytes, SIZE_MAX / 16)),
      router(Router::of(worker)),
      figures(std::make_shared<Figures>(Figures::Side::server, options.name)),
      refusals{
          .draining = {Code::unavailable, "the service is draining"},
          .unknown_method = {Code::unknown_method, "the service has no such method"},
          .too_many_calls =
              failure(Code::overloaded, "this client has its share of the service's max_calls, {}", max_calls),
          .too_many_bytes =
              failure(Code::overloaded, "this client has its share of the service's max_bytes, {}", max_bytes),
          .too_long = failure(Code::overloaded,
                              "a request may have {} bytes, half of the service's max_bytes. Lend a buffer instead",
                              max_bytes / 2),
          .no_memory = {Code::overloaded, "the server's memory has run out"},
      } {
  if (max_calls < 2) throw Error(failure(Code::invalid_argument, "max_calls is {}, and must be 2 or more", max_calls));
  router->forget_ended_goodbyes();
}

Server::~Server() { spares_.clear_and_dispose(std::default_delete<ServedCall>()); }

void Server::add_plain(std::string_view method, std::function<void(const Call&)> handler) {
  if (method.empty()) throw Error(Code::invalid_argument, "a method's name is empty");
  if (!handler) throw Error(failure(Code::invalid_argument, "the handler for '{}' is empty", method));
  const std::uint64_t id = Method(method).id();
  if (const MethodEntry* other = methods.find(id)) {
    const std::string& name = other->figures.name;
    throw Error(name == method
                    ? failure(Code::invalid_argument, "'{}' already has a handler", method)
                    : failure(Code::invalid_argument, "'{}' has the hash of '{}': rename one", method, name));
  }
  entries_.push_back({std::move(handler), figures->add_method(method)});
  methods.insert(id, entries_.back());
}

void Server::add_coroutine(std::string_view method, std::function<Task<>(Call)> handler) {
  if (!handler) return add_plain(method, {});
  add_plain(method, [this, coroutine = std::move(handler)](const Call& call) { start_task(coroutine(call), call); });
}

void Server::start_task(Task<> task, const Call& call) {
  Operation<> running = start(router->require_worker(), std::move(task));
  if (running.ready()) {
    if (const Status status = running.status(); !status.ok()) call.fail(status);
    return;
  }
  const auto entry = tasks_.insert(tasks_.end(), running.canceller());
  when_ended(std::move(running), [self = shared_from_this(), entry, call](const Status& status) {
    if (!status.ok()) call.fail(status);
    self->tasks_.erase(entry);
    self->check_drained();
  });
}

std::string Server::listen(std::string_view address, const ListenOptions& options) {
  Listener listener = router->require_worker().listen(address, options);
  std::string bound = listener.address();
  open(std::move(listener));
  return bound;
}

void Server::serve_assigned() { open(std::nullopt); }

void Server::open(std::optional<Listener> listener) {
  if (is_draining_) throw Error(refusals.draining);
  std::list<Entrance> added(1);
  added.front().listener = std::move(listener);
  accept(added.front());
  entrances_.splice(entrances_.end(), added);
}

void Server::accept(Entrance& entrance) {
  Worker& worker = router->require_worker();
  entrance.step.take(entrance.listener ? entrance.listener->accept() : worker.accept(),
                     [this, &entrance](const Status& status, Endpoint client) {
                       // Any other failure means that the worker is shutting down.
                       if (status.ok() || status.code() == Code::out_of_resources) accept(entrance);
                       if (status.ok()) serve(std::move(client));
                     });
}

void Server::serve(Endpoint client) {
  router->require_own(client);
  if (is_draining_) throw Error(refusals.draining);
  const EndpointId id = client.id();
  if (router->sessions.find(id)) throw Error(Code::invalid_argument, "a service already serves the endpoint");
  if (router->has_had_goodbye(id))
    throw Error(Code::invalid_argument, "a service has drained or stopped on the endpoint: make a new connection");
  const boost::intrusive_ptr session(new Session(shared_from_this(), std::move(client)));
  sessions_.emplace(id, session.get());
  figures->connections.add();
  figures->open_connections.set(sessions_.size());
  router->sessions.add(id, *session);
  session->start();
}

void Server::forget(Session& session) noexcept {
  router->sessions.remove(session.id());
  sessions_.erase(session.id());
  figures->open_connections.set(sessions_.size());
  check_drained();
}

ServedCall* Server::find_spare() noexcept {
  if (!spares_.empty()) return &spares_.front();
  auto* const record = new (std::nothrow) ServedCall;
  if (record) spares_.push_front(*record);
  return record;
}

void Server::give_back(ServedCall& record) noexcept {
  constexpr std::size_t most_spares = 1024;
  spares_.size() < most_spares ? spares_.push_front(record) : delete &record;
}

void Server::note_load() noexcept {
  const bool has_room = figures->calls.get() < max_calls / 2 && figures->bytes.get() + max_header <= max_bytes / 2;
  at_hand_ = has_room && !is_draining_ && !spares_.empty() ? &spares_.front() : nullptr;
}

void Server::stop_taking_calls() noexcept {
  is_draining_ = true;
  entrances_.clear();
  note_load();
}

void Server::for_each_session(void (*visit)(Session&) noexcept) noexcept {
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    const boost::intrusive_ptr<Session> session = next->second;
    visit(*session);
    next = sessions_.upper_bound(session->id());
  }
}

Operation<> Server::drain(const Options& options) noexcept {
  Operation<> drained = drains_.add(router->worker(), options, [this] {
    return failure(Code::timed_out, "the service is still draining, with {} calls, {} coroutines and {} connections",
                   figures->calls.get(), tasks_.size(), sessions_.size());
  });
  begin_drain();
  return drained;
}

void Server::begin_drain() noexcept {
  stop_taking_calls();
  if (!router->worker()) return;
  // A handler may be the caller, and its session holds its call only once it has returned.
  when_ended(router->worker()->timer({}), [self = shared_from_this()](const Status&) {
    self->for_each_session([](Session& session) noexcept { session.drain(); });
    self->check_drained();
  });
}

void Server::check_drained() noexcept {
  if (is_draining_ && sessions_.empty() && tasks_.empty()) drains_.end_all({});
}

void Server::stop() noexcept {
  stop_taking_calls();
  drains_.end_all({Code::cancelled, "the service was destroyed"});
  for_each_session([](Session& session) noexcept { session.stop(); });
  for (const Canceller& task : tasks_) task.reclaim();
  for (MethodEntry& entry : entries_) entry.handler = nullptr;
}

}  // namespace heddle::rpc::detail
