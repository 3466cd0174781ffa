#include "heddle/promise.hpp"

#include "worker/engine.hpp"

namespace heddle::detail {

Ticket PromiseBase::start(Engine& engine, std::chrono::nanoseconds timeout) noexcept {
  return engine.promises.begin(*this, timeout);
}

void PromiseBase::end() noexcept {
  Request& request = *std::exchange(request_, nullptr);
  unlink<InQueue>(request);
  request.completions->succeed(request);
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
