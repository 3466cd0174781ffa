// What the operation handle calls.
#include "heddle/operation.hpp"

#include "worker/engine.hpp"

namespace heddle::detail {
namespace {

/// Returns once the buffer of a pending request is safe. One that has no buffer may run on.
void take_buffer_back(Request& request, const Status& why) noexcept {
  Completions& completions = *request.completions;
  const std::uint64_t id = request.id;
  if (completions.withdraw(request, why)) return;
  const Ref<Engine> engine(&Engine::of(completions));
  request.driver->abandon(request, why);
  if (request.id != id || request.has_ended() || !request.holds_buffer()) return;
  engine->drive(request, Clock::time_point::max(), false);
}

[[gnu::noinline]] void give_up(Request& request) noexcept {
  if (!request.completions) return;
  Completions::forget_awaiter(request);
  // Unlike `cancel`, this tells nobody that the operation was not carried out.
  if (!request.has_ended()) {
    take_buffer_back(
        request, request.is_outgoing ? Status(Code::cancelled, "its handle was destroyed") : Status(Code::cancelled));
  }
  request.has_ended() ? request.completions->pool.give_back(request) : detach(&request);
}

}  // namespace

void abandon(Request* request) noexcept {
  const bool is_plain = request->state == Request::State::succeeded && request->owner == Owner::handle;
  is_plain ? request->completions->pool.give_back(*request) : give_up(*request);
}

Status status_of(const Request* request) noexcept {
  if (!request) return Status(Code::invalid_argument);
  if (!request->has_ended()) return Status(Code::pending);
  Fence::report(request->fence_entry);
  return request->status;
}

Status wait(Request* request, std::chrono::nanoseconds limit) noexcept {
  if (!request || request->has_ended()) return status_of(request);
  const Ref<Engine> engine(&Engine::of(*request->completions));
  if (engine->activity.in_callback) return Status(Code::would_deadlock);
  const std::uint64_t id = request->id;
  engine->drive(*request, from_now(limit), true);
  if (request->id != id) return Status(Code::cancelled);
  return request->state == Request::State::succeeded ? Status{} : status_of(request);
}

bool withdraw(Request* request) noexcept {
  if (request->has_ended() || request->has_started()) return false;
  request->is_cancelled = true;
  const bool has_handle = request->owner == Owner::handle;
  request->completions->withdraw(*request, Status(Code::cancelled));
  // Its caller knows that it did not happen, even where an earlier failure has given it another status.
  if (has_handle && request->has_ended()) Fence::report(request->fence_entry);
  return true;
}

void cancel(Request* request) noexcept {
  if (request->has_ended() || withdraw(request)) return;
  request->is_cancelled = true;
  request->driver->cancel(*request, Status(Code::cancelled));
}

void reclaim(Request* request) noexcept {
  request->is_cancelled = true;
  const Ref<Counted> worker(&request->completions->worker());
  const std::uint64_t id = request->id;
  take_buffer_back(*request, Status(Code::cancelled));
  if (request->id == id) cancel(request);
}

void detach(Request* request) noexcept {
  if (!request->completions) return;
  Completions::forget_awaiter(*request);
  request->owner = Owner::detached;
  request->is_unusual = true;
  if (request->has_ended()) request->completions->notify(*request);
}

Request* request_for_callback(Ticket ticket) {
  if (!ticket.home) raise(Code::invalid_argument, "cannot attach a callback to an empty operation handle");
  Completions* const completions = *ticket.home;
  if (!completions) return nullptr;
  if (!ticket.request) ticket = completions->ticket(completions->begin_ended({}));
  if (!ticket.request->completions) throw Error(ticket.request->status);
  Completions::forget_awaiter(*ticket.request);
  return ticket.request;
}

void set_callback(Request* request, Thunk thunk) noexcept {
  request->thunk = thunk;
  request->owner = Owner::callback;
  if (request->has_ended()) request->completions->notify(*request);
}

void* queue_success(Completions* const* home, Thunk thunk) noexcept {
  return home && *home ? (*home)->queue_success(thunk) : nullptr;
}

void forget_awaiter(Request* request) noexcept { Completions::forget_awaiter(*request); }

}  // namespace heddle::detail
