#include "heddle/promise.hpp"

#include "worker/engine.hpp"

namespace heddle::detail {
namespace {

// These are apart from the usual cases, which make no call, and so have no register to save.

[[gnu::noinline]] Ticket start_with_calls(PromiseBase& promise, Engine& engine,
                                          std::chrono::nanoseconds timeout) noexcept {
  return engine.promises.begin(promise, timeout);
}

[[gnu::noinline]] void succeed_timed(Request& request) noexcept { request.completions->succeed(request); }

}  // namespace

Ticket PromiseBase::start(Engine& engine, std::chrono::nanoseconds timeout) noexcept {
  if (timeout != no_timeout || !engine.promises.has_spare()) return start_with_calls(*this, engine, timeout);
  return engine.promises.begin(*this, no_timeout);
}

void PromiseBase::end() noexcept {
  Request& request = *std::exchange(request_, nullptr);
  unlink<InQueue>(request);
  request.is_timed ? succeed_timed(request) : request.completions->succeed(request);
}

void PromiseBase::end(Status status) noexcept {
  Request& request = *std::exchange(request_, nullptr);
  request.completions->end(request, std::move(status));
}

void PromiseBase::set_destructor(void (*destroy)(void* result) noexcept) noexcept {
  request_->destroy_result = destroy;
  request_->needs_reset = true;
}

}  // namespace heddle::detail
