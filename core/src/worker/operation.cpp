// What the operation handle calls.
#include "heddle/operation.hpp"

#include "protocol/channel.hpp"
#include "worker/engine.hpp"

namespace heddle::detail {
namespace {

bool holds_buffer(const Request& request) noexcept {
  return request.data || (request.companion && request.companion->data);
}

[[gnu::noinline]] void give_up(Request* request) noexcept {
  if (!request->engine) [[unlikely]]
    return;
  if (request->owner == Owner::awaiter) [[unlikely]]
    forget_awaiter(request);
  if (!has_ended(request)) [[unlikely]] {
    // Unlike `cancel`, this tells nobody that the operation was not carried out.
    request->engine->withdraw(
        *request, request->outgoing ? Status(Code::cancelled, "its handle was destroyed") : Status(Code::cancelled));
    if (!has_ended(request) && !holds_buffer(*request)) return detach(request);
    if (!has_ended(request)) {
      request->channel->abort("an operation's handle was destroyed while the device or the peer held its buffer");
      request->engine->drive(*request, Clock::time_point::max(), false);
    }
  }
  request->engine->recycle(*request);
}

}  // namespace

Status status_of(const Request* request) noexcept {
  if (!request) return Status(Code::invalid_argument);
  if (!has_ended(request)) return Status(Code::pending);
  Fence::report(request->fence_entry);
  return request->status;
}

void* result_of(Request* request) noexcept { return request->step == Step::unmatched ? nullptr : request->result; }

Status wait(Request* request, std::chrono::nanoseconds limit) noexcept {
  if (!request || has_ended(request)) return status_of(request);
  Engine& engine = *request->engine;
  if (engine.in_callback()) return Status(Code::would_deadlock);
  const EngineRef alive(engine);
  const std::uint64_t id = request->id;
  engine.drive(*request, from_now(limit), true);
  if (request->id != id) return Status(Code::cancelled);
  return request->fate == Verdict::Fate::succeeded ? Status{} : status_of(request);
}

void cancel(Request* request) noexcept {
  if (has_ended(request)) return;
  request->engine->withdraw(*request, Status(Code::cancelled));
  if (has_ended(request)) Fence::report(request->fence_entry);
}

void detach(Request* request) noexcept {
  if (!request->engine) return;
  forget_awaiter(request);
  request->owner = Owner::detached;
  if (has_ended(request)) request->engine->notify(*request);
}

void abandon(Request* request) noexcept {
  request->is_spotless ? request->engine->requests().give_back_spotless(*request) : give_up(request);
}

void* callback_storage(Ticket& ticket) {
  if (!ticket.home) raise(Code::invalid_argument, "cannot attach a callback to an empty operation handle");
  Engine* const engine = *ticket.home;
  if (!engine) return nullptr;
  if (!ticket.request) ticket = engine->ticket(engine->begin_ended({}));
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
