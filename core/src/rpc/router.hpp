#pragma once

#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "heddle/promise.hpp"

namespace heddle::rpc::detail {

class Caller;
class Session;

/// Finds what serves a connection. Messages come in runs, so the last one found is remembered.
template <class T>
class Routes {
 public:
  [[nodiscard]] T* find(EndpointId id) noexcept { return id == last_id_ ? last_ : look_up(id); }
  void add(EndpointId id, T& target) {
    targets_.emplace(id, &target);
    last_id_ = 0;
  }
  void remove(EndpointId id) noexcept {
    targets_.erase(id);
    last_id_ = 0;
  }

 private:
  [[gnu::noinline]] T* look_up(EndpointId id) noexcept {
    const auto found = targets_.find(id);
    last_id_ = id;
    return last_ = found == targets_.end() ? nullptr : found->second;
  }

  EndpointId last_id_ = 0;
  T* last_ = nullptr;
  std::unordered_map<EndpointId, T*> targets_;
};

/// Owns a worker's reserved handlers, and passes each message to the service or client whose connection it came by.
/// Its promise is pending for as long as the worker lives.
class Router final : private Promise<> {
 public:
  /// The worker's one router, made at first need.
  static std::shared_ptr<Router> of(Worker& worker);

  explicit Router(Worker& worker) noexcept : worker_(&worker) {}

  /// Null once it has been destroyed.
  [[nodiscard]] Worker* worker() const noexcept { return worker_; }
  /// Throws `Error` instead.
  [[nodiscard]] Worker& require_worker() const;
  /// Throws `Error` unless it is an endpoint of this worker.
  void require_own(const Endpoint& endpoint) const;

  /// A goodbye says that no later request runs, so the endpoint may never be served again. False if memory has run out.
  bool note_goodbye(EndpointId id) noexcept;
  [[nodiscard]] bool has_had_goodbye(EndpointId id) const noexcept { return dismissed_.contains(id); }
  void forget_ended_goodbyes() noexcept;

  /// Where a new client's ids start, so that no late answer to an endpoint's earlier client matches one.
  std::uint64_t take_first_id() noexcept { return clients_++ << 48; }

  Routes<Session> sessions;
  Routes<Caller> callers;

 private:
  void set_handlers();
  template <class Header>
  void set_request_handler();
  void on_notice(const Message& message) noexcept;
  void on_abandon() noexcept override;

  Worker* worker_;
  std::uint64_t clients_ = 0;
  std::unordered_set<EndpointId> dismissed_;
};

}  // namespace heddle::rpc::detail
