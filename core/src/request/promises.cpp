#include "request/promises.hpp"

namespace heddle::detail {

void Promises::cancel(Request& request, const Status& why) noexcept {
  if (request.is_giving_up) return;
  request.is_giving_up = true;
  request.get<State>().promise->on_cancel(why);
}

/// Deadlines are also served where none of the caller's code may run.
void Promises::time_out(Request& request, const Status& why) noexcept try {
  Operation<>(completions_.succeeded()).then([this, id = request.id, why](const Status&) {
    if (Request* pending = completions_.pool.find(id)) cancel(*pending, why);
  });
} catch (const Error&) {
  constexpr std::chrono::milliseconds until_there_is_memory(10);
  completions_.set_timeout(request, until_there_is_memory);
}

void Promises::abandon(Request& request, const Status& why) noexcept {
  PromiseBase& promise = *request.get<State>().promise;
  promise.end(why);
  promise.on_abandon();
}

}  // namespace heddle::detail
