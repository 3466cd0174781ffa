// Giving an operation up: by cancelling it, or when its time has run out.
#include "protocol/channel.hpp"
#include "worker/engine.hpp"
#include "worker/transport.hpp"

namespace heddle::detail {

bool Engine::withdraw(Request& request, const Status& why) noexcept {
  if (request.has_started()) return false;
  if (request.step == Step::unmatched) {
    matcher_.withdraw(request, why);
  } else if (request.channel) {
    request.channel->withdraw(request, why);
  } else if (Task* task = request.task) {
    task->guarded([&] { task->stop(why); });
  } else {
    end(request, why);
  }
  return true;
}

void Engine::start_timer(Request& request, std::chrono::nanoseconds timeout) noexcept {
  request.is_timed = true;
  request.timeout = timeout;
  request.deadline = from_now(timeout);
  timers_.insert(request);
}

Ticket Engine::with_timeout(Ticket ticket, std::chrono::nanoseconds timeout) noexcept {
  if (ticket.request && ticket.request->step != Step::ended) set_timeout(*ticket.request, timeout);
  return ticket;
}

std::size_t Engine::expire_timers() noexcept {
  const Clock::time_point now = Clock::now();
  if (next_timer() > now) return 0;
  // The time may have run out while our own caller was busy, with the answer waiting here.
  for (Transport& transport : transports_) transport.poll_dry();
  pump_channels();
  std::size_t count = 0;
  for (; next_timer() <= now; ++count) {
    Request& request = *timers_.begin();
    timers_.erase(timers_.begin());
    expire(request);
  }
  return count;
}

void Engine::expire(Request& request) noexcept {
  Channel* const channel = request.channel;
  // One whose connection has failed only waits for the device to let go, and keeps that cause.
  if (channel && channel->is_stopped() && !request.is_flush) return;
  const Status unstarted =
      failure(Code::timed_out, "the operation did not end within its timeout, {}", time_text(request.timeout));
  if (withdraw(request, unstarted) || !channel) return;
  if (std::exchange(request.settled, true)) return channel->end_before_release(request);
  request.status = failure(Code::timed_out, "{}. It had started, so the connection to {} was aborted",
                           unstarted.message(), channel->info().peer_address);
  channel->abort("an operation that had started ran out of time");
}

}  // namespace heddle::detail
