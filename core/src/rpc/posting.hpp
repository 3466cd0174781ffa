// Small helpers for operations.
#pragma once

#include "heddle/promise.hpp"
#include "rpc/body.hpp"
#include "rpc/failure.hpp"
#include "rpc/wire.hpp"

namespace heddle::rpc::detail {

/// Like `then`, but it returns the way to cancel the operation, and never throws. If there is no memory to wait with,
/// `callback` is called at once with the failure.
template <class T, class Callback>
Canceller when_ended(Operation<T> operation, const Callback& callback) noexcept {
  const Canceller canceller = operation.canceller();
  try {
    operation.then(callback);
  } catch (...) {
    const Status cause = current_failure();
    operation = {};
    if constexpr (std::is_void_v<T>) {
      callback(cause);
    } else {
      callback(cause, T());
    }
  }
  return canceller;
}

/// An operation that has already ended. It is empty if the worker is gone.
template <class T = void>
[[gnu::cold]] Operation<T> ended(Worker* worker, Status status) noexcept {
  if (!worker) return {};
  Promise<T> promise;
  Operation<T> operation = promise.begin(*worker);
  status.ok() ? promise.succeed() : promise.fail(std::move(status));
  return operation;
}

/// The end of time if `timeout` is too long to add.
inline std::chrono::steady_clock::time_point deadline_after(std::chrono::nanoseconds timeout) noexcept {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::nanoseconds for_ever = std::chrono::years(100);
  return timeout < for_ever ? Clock::now() + std::max(timeout, timeout.zero()) : Clock::time_point::max();
}

/// Sends a notice, as soon as the backlog has room. Any other failure is the connection's, which `closed` reports.
inline void notify(const Endpoint& peer, wire::Notice notice) noexcept {
  Operation<> send = Endpoint(peer).send_active(wire::Notice::handler, bytes_of(notice));
  if (!send.ready()) {
    when_ended(std::move(send), [](const Status&) {});
  } else if (send.status().code() == Code::full) {
    when_ended(Endpoint(peer).writable(), [peer, notice](const Status& status) {
      if (status.ok()) notify(peer, notice);
    });
  }
}

}  // namespace heddle::rpc::detail
