#pragma once

#include <memory>
#include <unordered_map>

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

  Routes<Session> sessions;
  Routes<Caller> callers;

 private:
  void set_handlers();
  template <class Header>
  void set_request_handler();
  void on_notice(const Message& message) noexcept;
  void on_abandon() noexcept override;

  Worker* worker_;
};

}  // namespace heddle::rpc::detail
