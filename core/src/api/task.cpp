#include "heddle/task.hpp"

#include "base/failure.hpp"

namespace heddle {

Status detail::status_of_exception() noexcept { return current_failure(); }

Canceller spawn(Worker& worker, Task<> task) {
  Operation<> operation = start(worker, std::move(task));
  const Canceller canceller = operation.canceller();
  if (operation.ready() && operation.status().ok()) return canceller;
  // The worker logs an exception that leaves a callback.
  operation.then([](const Status& status) {
    if (status.ok() || status.code() == Code::cancelled) return;
    detail::raise(status.code(), "a spawned task failed: {}", status.message());
  });
  return canceller;
}

}  // namespace heddle
