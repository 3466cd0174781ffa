#include "request/completions.hpp"

#include <deque>
#include <mutex>

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

/// An operation that succeeds at once holds nothing, yet must be able to tell later that its worker is gone. So each
/// worker leaves these eight bytes behind for good.
Completions** new_home(Completions* completions) {
  static std::mutex mutex;
  static auto& homes = *new std::deque<Completions*>;
  const std::lock_guard lock(mutex);
  return &homes.emplace_back(completions);
}

[[gnu::cold]] void bind_to_device(Request& request, Bytes header) {
  DeviceBinder& devices = *request.completions->devices;
  if (devices.holds(header)) raise(Code::invalid_argument, "the header of an active message cannot be device memory");
  devices.bind(request);
}

}  // namespace

Completions::Completions(Counted& worker, Activity& activity, Meters& meters, Log& log)
    : pool(*this, worker), home_(new_home(this)), worker_(worker), activity_(activity), meters_(meters), log_(log) {}

Request& Completions::no_memory() noexcept {
  static Request request{.status = Status(Code::out_of_resources)};
  return request;
}

Request* Completions::begin_ended(Status status) noexcept {
  Request* request = begin(nullptr);
  if (!request) return nullptr;
  request->state = status.ok() ? Request::State::succeeded : Request::State::failed;
  request->needs_reset |= !status.ok();
  request->status = std::move(status);
  return request;
}

Ticket Completions::ended(Status status, Meter* meter) noexcept {
  if (status.ok()) return succeeded();
  (meter ? *meter : meters_.own).note_failure(status.code());
  return ticket(begin_ended(std::move(status)));
}

Ticket Completions::wait_in(RequestQueue& queue) noexcept {
  Request* request = begin(nullptr);
  if (request) queue.push_back(*request);
  return ticket(request);
}

Ticket Completions::alarm(std::chrono::nanoseconds delay) noexcept {
  if (delay <= delay.zero()) return succeeded();
  const Ticket ticket = wait_in(alarms_);
  if (!ticket.request->has_ended()) ticket.request->is_alarm = true;
  return with_timeout(ticket, delay);
}

Status Completions::load(Request& request, const Payload& payload, Bytes header) noexcept try {
  request.needs_reset |= payload.is_list();
  request.is_unusual = true;
  request.buffer.hold(payload);
  if (may_have_device_memory()) [[unlikely]]
    bind_to_device(request, header);
  request.header.assign(header.begin(), header.end());
  return {};
} catch (...) {
  return current_failure();
}

void Completions::adopt(Request& parent, Request& child) noexcept {
  if (!child.completions) {
    parent.status = child.status;
    return;
  }
  ++parent.in_flight;
  child.owner = Owner::parent;
  child.parent = parent.id;
  if (child.has_ended()) child.completions->notify(child);
}

void Completions::fail(Request& request) noexcept {
  if (request.owner != Owner::core && request.owner != Owner::parent) {
    Meter* meter = request.driver ? request.driver->meter(request) : nullptr;
    (meter ? *meter : meters_.own).note_failure(request.status.code());
  }
  Timers::stop(request);
  request.state = Request::State::failed;
  if (request.is_cancelled && request.status.code() == Code::cancelled) {
    Fence::report(request.fence_entry);
    if (request.owner == Owner::detached) request.owner = Owner::core;
  }
  request.needs_reset = true;
  if (request.owner != Owner::handle) notify(request);
}

void Completions::end(Request& request, Status status) noexcept {
  request.status = std::move(status);
  end(request);
}

void Completions::end_all(RequestQueue& queue, const Status& status) noexcept {
  while (!queue.empty()) end(queue.front(), status);
}

bool Completions::withdraw(Request& request, const Status& why) noexcept {
  if (request.has_started()) return false;
  request.driver ? request.driver->withdraw(request, why) : end(request, why);
  return true;
}

std::size_t Completions::expire(Clock::time_point now) noexcept {
  std::size_t count = 0;
  for (; timers.any_is_due(now); ++count) {
    Request& request = timers.take_earliest();
    if (request.is_alarm) {
      end(request);
      continue;
    }
    const Status why =
        failure(Code::timed_out, "the operation did not end within its timeout, {}", time_text(request.timeout));
    request.driver ? request.driver->time_out(request, why) : end(request, why);
  }
  return count;
}

void Completions::notify(Request& request) noexcept {
  if (request.owner == Owner::callback && !request.status.ok()) Fence::expect_report(request.fence_entry);
  if (request.owner == Owner::callback || request.owner == Owner::awaiter) return queue_callback(request);
  if (request.owner == Owner::parent) tell_parent(request);
  if (request.owner == Owner::detached && !request.status.ok()) {
    meters_.detached_failures.add();
    log_.write(LogLevel::warning, "a detached operation failed: {}", request.status.message());
  }
  pool.give_back(request);
}

void Completions::tell_parent(const Request& child) noexcept {
  Request* parent = pool.find(child.parent);
  if (!parent) return;
  if (parent->status.ok() && !child.is_excused) parent->status = child.status;
  if (parent->companion == &child) {
    parent->companion = nullptr;
    parent->started = true;
  }
  --parent->in_flight;
  if (parent->driver) return parent->driver->on_child_ended(*parent);
  if (parent->in_flight == 0) end(*parent);
}

void Completions::forget_awaiter(Request& request) noexcept {
  if (request.owner != Owner::awaiter) return;
  request.owner = Owner::handle;
  request.coroutine->request = nullptr;
  if (request.has_ended()) leave<InQueue>(request);
}

[[gnu::always_inline]] inline void Completions::run_callback(Request& request, bool call) noexcept {
  try {
    if (request.owner == Owner::awaiter) {
      request.owner = Owner::handle;
      request.coroutine->request = nullptr;
      if (call) request.coroutine->resume(request.coroutine->frame);
      return;
    }
  } catch (...) {
    return log_exception();
  }
  if (request.is_flush && call) [[unlikely]]
    Fence::report(request.fence_entry);
  try {
    request.thunk(request.callable, call ? &request.status : nullptr, request.result);
  } catch (...) {
    log_exception();
  }
  pool.give_back(request);
}

void Completions::log_exception() noexcept {
  log_.write(LogLevel::error, "an exception left a callback: {}", current_failure().message());
}

std::size_t Completions::run_callbacks(std::size_t most) noexcept {
  if (is_closed()) {
    drop_callbacks();
    return 0;
  }
  // Only those that are due now, so that a callback which chains on itself cannot starve polling.
  if (most == SIZE_MAX) {
    running_.splice(running_.end(), callbacks_);
  } else {
    for (; most != 0 && !callbacks_.empty(); --most) running_.push_back(pop_front(callbacks_));
  }
  std::size_t count = 0;
  for (; !running_.empty(); ++count) run_callback(pop_front(running_), true);
  return count;
}

void Completions::close(const Status& cause) noexcept {
  *home_ = nullptr;
  pool.outlive_worker();
  end_all(alarms_, cause);
}

void Completions::drop_callbacks() noexcept {
  callbacks_.splice(callbacks_.begin(), running_);
  while (!callbacks_.empty()) run_callback(pop_front(callbacks_), false);
}

}  // namespace heddle::detail
