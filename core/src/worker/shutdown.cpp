// Draining a worker.
#include "connection/session.hpp"
#include "worker/engine.hpp"

namespace heddle::detail {

Ticket Engine::drain(std::chrono::nanoseconds timeout) noexcept {
  if (drain_outcome_) return ended(*drain_outcome_);
  const Ticket waiter = wait_in(drainers_);
  if (!refusal_.ok() || waiter.request->step == Step::ended) return with_timeout(waiter, timeout);
  try {
    const std::vector<std::shared_ptr<Task>> tasks = reactor_.tasks();
    Request* const all = begin(Step::waiting);
    Operation<>(ticket(all)).then([this](const Status& outcome) { finish_draining(outcome); });
    refusal_ = Status(Code::closed, "the worker has been shut down");
    ++all->in_flight;  // so that it does not end with its first child
    for (const auto& task : tasks) {
      if (Request* closing = task->wind_up(refusal_, timeout).request) adopt(*all, *closing);
    }
    if (--all->in_flight == 0) end(*all);
  } catch (...) {
    end_all(drainers_, current_failure());
  }
  return waiter;
}

void Engine::finish_draining(const Status& outcome) {
  has_drained_ = true;
  matcher_.end_receives(refusal_);
  // Behind the callbacks of those receives.
  Operation<>(ended({})).then([this, outcome](const Status&) {
    for (const auto& [id, handle] : endpoints_) {
      if (const auto session = handle.lock()) note_loss(session->channel().fence().lost());
    }
    drain_outcome_ = outcome.ok() ? untold_loss_ : outcome;
    end_all(drainers_, *drain_outcome_);
  });
}

}  // namespace heddle::detail
