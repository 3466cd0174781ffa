// What the operation handle calls.
#include "heddle/operation.hpp"

#include "protocol/channel.hpp"
#include "worker/engine.hpp"

namespace heddle::detail {
namespace {

bool holds_buffer(const Request& request) noexcept {
  return request.data || (request.companion && request.companion->data);
}

}  // namespace

bool has_ended(const Request* request) noexcept { return request->step == Step::ended; }

Status status_of(Ticket ticket) noexcept {
  if (!ticket.request) return ticket.home ? Status{} : Status(Code::invalid_argument);
  return has_ended(ticket.request) ? ticket.request->status : Status(Code::pending);
}

void* result_of(Request* request) noexcept { return request->result; }

Status wait(Ticket ticket, std::chrono::nanoseconds limit) noexcept {
  if (!ticket.request || has_ended(ticket.request)) return status_of(ticket);
  Engine& engine = *ticket.request->engine;
  if (engine.in_callback()) return Status(Code::would_deadlock);
  const EngineRef alive(engine);
  const std::uint64_t id = ticket.request->id;
  engine.drive(*ticket.request, from_now(limit), true);
  return ticket.request->id == id ? status_of(ticket) : Status(Code::cancelled);
}

void cancel(Request* request) noexcept {
  if (!has_ended(request)) request->engine->withdraw(*request, Status(Code::cancelled));
}

void detach(Request* request) noexcept {
  if (!request->engine) return;
  forget_awaiter(request);
  request->owner = Owner::detached;
  if (has_ended(request)) request->engine->notify(*request);
}

void abandon(Request* request) noexcept {
  if (!request->engine) [[unlikely]]
    return;
  if (request->owner == Owner::awaiter) [[unlikely]]
    forget_awaiter(request);
  if (!has_ended(request)) [[unlikely]] {
    cancel(request);
    if (!has_ended(request) && !holds_buffer(*request)) return detach(request);
    if (!has_ended(request)) {
      request->channel->abort("an operation's handle was destroyed while the device or the peer held its buffer");
      request->engine->drive(*request, Clock::time_point::max(), false);
    }
  }
  request->engine->recycle(*request);
}

void* callback_storage(Ticket& ticket) {
  if (!ticket.home) raise(Code::invalid_argument, "cannot attach a callback to an empty operation handle");
  Engine* const engine = *ticket.home;
  if (!engine) return nullptr;
  if (!ticket.request) ticket = engine->ticket(engine->begin(Step::ended));
  if (!ticket.request->engine) throw Error(ticket.request->status);
  forget_awaiter(ticket.request);
  return ticket.request->callable;
}

void attach_callback(Request* request, Thunk thunk) noexcept {
  request->owner = Owner::callback;
  request->thunk = thunk;
  if (has_ended(request)) request->engine->notify(*request);
}

void attach_awaiter(Resumption& coroutine) noexcept {
  Request* const request = coroutine.request;
  forget_awaiter(request);
  request->owner = Owner::awaiter;
  request->coroutine = &coroutine;
}

void forget_awaiter(Request* request) noexcept {
  if (request->owner != Owner::awaiter) return;
  request->owner = Owner::handle;
  request->coroutine->request = nullptr;
  if (request->step == Step::ended) leave<InQueue>(*request);
}

}  // namespace heddle::detail
