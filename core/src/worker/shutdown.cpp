#include "worker/shutdown.hpp"

namespace heddle::detail {

Ticket Shutdown::start(std::chrono::nanoseconds timeout) noexcept {
  Completions& completions = worker_.completions;
  if (outcome_) return completions.ended(*outcome_);
  const Ticket waiter = completions.wait_in(waiters_);
  if (!worker_.refusal.ok() || waiter.request->has_ended()) return completions.with_timeout(waiter, timeout);
  try {
    const std::vector<std::shared_ptr<Task>> tasks = worker_.reactor.tasks();
    Request* const all = completions.begin(nullptr);
    Operation<>(completions.ticket(all)).then([this](const Status& outcome) { on_all_closed(outcome); });
    worker_.refusal = Status(Code::closed, "the worker has been shut down");
    ++all->in_flight;  // so that it does not end with its first child
    for (const auto& task : tasks) {
      if (Request* closing = task->wind_up(worker_.refusal, timeout).request) Completions::adopt(*all, *closing);
    }
    if (--all->in_flight == 0) completions.end(*all);
  } catch (...) {
    completions.end_all(waiters_, current_failure());
  }
  return waiter;
}

void Shutdown::on_all_closed(const Status& outcome) {
  worker_.matcher.close(worker_.refusal);
  // Behind the callbacks of those receives.
  Operation<>(worker_.completions.succeeded()).then([this, outcome](const Status&) {
    for (const auto& [id, channel] : worker_.endpoints) worker_.note_loss(channel->backlog.ordering.fence.lost());
    outcome_ = outcome.ok() ? worker_.untold_loss : outcome;
    worker_.completions.end_all(waiters_, *outcome_);
  });
}

}  // namespace heddle::detail
