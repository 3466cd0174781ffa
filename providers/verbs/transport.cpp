#include "transport.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace heddle::verbs {
namespace {

using namespace std::chrono_literals;

/// Looking for asynchronous events is a system call, so steady polling does it no more often than this.
constexpr auto async_event_interval = 10ms;
/// A teardown waits for such an event.
constexpr auto teardown_async_event_interval = 1ms;
/// Destroying a queue pair waits for the firmware, and live connections wait meanwhile.
constexpr int max_releases_a_poll = 4;
constexpr auto sweep_interval = 5ms;
/// A sweep visits every connection, and must stay a small part of the time however many there are.
constexpr auto sweep_interval_a_connection = 2us;
constexpr int max_polls_without_clock = 31;

const char* device_failure_in(const AsyncEvents& async_events) noexcept {
  if (async_events.has(IBV_EVENT_DEVICE_FATAL)) return "has failed or was removed";
  if (async_events.has(IBV_EVENT_CQ_ERR)) return "reports a fatal error of the completion queue";
  return async_events.has(IBV_EVENT_SRQ_ERR) ? "reports a fatal error of the shared receive queue" : nullptr;
}

/// How long the device resends a packet that gets no answer.
Clock::duration retry_time(const Options& options) noexcept {
  return 4096ns * (std::int64_t{options.retries + 1} << options.ack_timeout);
}

}  // namespace

Connection& Transport::create_connection(void* owner, const std::optional<Gid>& control) {
  if (device_failure_) throw Failure(*device_failure_);
  if (const std::optional<Failure> outage = queues_.port_outage()) throw Failure(*outage);
  route_.update(queues_.device(), control, queues_.log());
  take_port_event(Clock::now());  // an outage that is over must not be held against the new connection
  if (connections_.size() >= queues_.max_connections()) {
    throw Failure(HEDDLE_CAUSE_LIMIT,
                  fmt::format("cannot add a connection on {}: a completion queue of {} entries serves {} at most. "
                              "Raise verbs.completion_queue",
                              queues_.device().name(), queues_.completion_entries(), queues_.max_connections()));
  }
  // So that a connection can fail and be torn down without memory. Each has four notices, and all their work fits the
  // completion queue.
  const std::size_t most = std::bit_ceil(connections_.size() + 1);
  teardowns_.reserve(most);
  waits_.reserve(most);
  notices_.reserve(notices_.size() + 4 * most + queues_.completion_entries());
  prepare_slots();
  return connections_.add(make_connection(owner));
}

/// For one more connection.
void Transport::prepare_slots() {
  // Nothing tells a lost slot from one that a live queue pair is filling, and a driver would not take it again.
  if (has_lost_slots_ && connections_.size() == 0) {
    queues_.replace_receives();
    restart_receives();
    has_lost_slots_ = false;
  }
  if (queues_.add_slots_for(connections_.size() + 1)) take_new_slots();
}

void Transport::schedule_housekeeping() noexcept {
  checked_tick_ = no_tick;
  polls_without_clock_ = 0;
  if (std::exchange(may_be_asleep_, false)) queues_.waiter().wake();
}

void Transport::notify(heddle_event_kind kind, const Connection& connection, const void* data) noexcept {
  notices_.push_back({{kind, 0, connection.owner(), data}, &connection});
  schedule_housekeeping();
}

void Transport::on_fault(const Fault& fault) noexcept {
  if (Connection* connection = connections_.find(fault.queue_pair)) connection->on_fault(fault);
}

void Transport::fail_device(std::string_view reason, int error) noexcept {
  if (device_failure_) return;
  device_failure_ = failure_from([&] {
    return Failure(HEDDLE_CAUSE_OTHER,
                   fmt::format("{} {}{}", queues_.device().name(), reason, error == 0 ? "" : ": " + errno_text(error)));
  });
  queues_.waiter().ignore_device();
  connections_.for_each([&](Connection& connection) { connection.fail(*device_failure_); });
}

void Transport::begin_teardown(Connection& connection) noexcept {
  // The core has given it up, and would answer a late FAILED with a second disconnect.
  std::erase_if(notices_, [&](const Notice& notice) {
    const auto kind = notice.event.kind;
    return notice.connection == &connection &&
           (kind == HEDDLE_EVENT_CONNECTED || kind == HEDDLE_EVENT_FAILED || kind == HEDDLE_EVENT_OUTAGE);
  });
  std::erase_if(waits_, [&](const Wait& wait) { return wait.connection == &connection; });
  teardowns_.push_back({&connection});
  schedule_housekeeping();
}

void Transport::await_completions(Connection& connection, Clock::duration limit) noexcept {
  if (std::ranges::count(waits_, &connection, &Wait::connection) == 0)
    waits_.push_back({&connection, Clock::now() + limit});
  schedule_housekeeping();
}

void Transport::advance_waits(Clock::time_point now) noexcept {
  std::erase_if(waits_, [&](Wait& wait) {
    // We may have been stopped since we last polled, so the deadline alone shows nothing.
    if (!wait.end_at && now >= wait.deadline) wait.end_at = polled_ + queues_.completion_entries();
    if (!wait.connection->window().empty() && !(wait.end_at && polled_ >= *wait.end_at)) return false;
    wait.connection->end_wait();
    return true;
  });
}

/// Whether the queue pair may be destroyed. Its number may be reused at once, and libmlx5 would either drop or keep
/// what it left in the completion queue, so all of that is taken first.
bool Transport::may_destroy(Teardown& teardown, Clock::time_point now) noexcept {
  if (!teardown.destroy_at && now >= teardown.connection->drained_at())
    teardown.destroy_at = polled_ + queues_.completion_entries();
  return teardown.destroy_at && polled_ >= *teardown.destroy_at;
}

void Transport::advance_teardowns(Clock::time_point now) noexcept {
  int released = 0;
  std::erase_if(teardowns_, [&](Teardown& teardown) {
    if (!may_destroy(teardown, now) || released == max_releases_a_poll) return false;
    ++released;
    teardown.connection->release();
    connections_.erase(teardown.connection->number());
    return true;
  });
}

/// A connection that sends nothing would never learn of it by itself.
void Transport::check_port() noexcept {
  port_check_.reset();
  if (const auto outage = queues_.port_outage()) connections_.for_each([&](Connection& each) { each.fail(*outage); });
}

void Transport::take_port_event(Clock::time_point now) noexcept {
  if (!queues_.async_events().take(IBV_EVENT_PORT_ERR)) return;
  // Connections outlive an outage that their retries can bridge.
  port_check_ = now + retry_time(queues_.options());
  // There is room for one such notice a connection.
  std::erase_if(notices_, [](const Notice& notice) { return notice.event.kind == HEDDLE_EVENT_OUTAGE; });
  connections_.for_each([](Connection& connection) { connection.on_port_down(); });
}

void Transport::check_async_events(Clock::time_point now) noexcept {
  if (const char* reason = device_failure_in(queues_.async_events())) fail_device(reason);
  take_port_event(now);
  connections_.for_each([](Connection& connection) { connection.check_async_events(); });
}

/// Ends a poll, and returns its number of events.
std::size_t Transport::finish_poll(heddle_event* events, std::size_t capacity, heddle_event* next,
                                   std::size_t polled) noexcept {
  const bool is_same_tick = coarse_tick() == checked_tick_;
  polls_without_clock_ = is_same_tick ? max_polls_without_clock : 0;
  return (is_same_tick ? next : do_housekeeping(next, events + capacity, polled)) - events;
}

heddle_event* Transport::do_housekeeping(heddle_event* next, heddle_event* end, std::size_t polled) noexcept {
  polled_ += std::min(polled, queues_.completion_entries());
  const Clock::time_point now = Clock::now();
  if (now - last_async_check_ >= (teardowns_.empty() ? async_event_interval : teardown_async_event_interval)) {
    last_async_check_ = now;
    queues_.device().route_events();
  }
  if (queues_.waiter().take_async_event()) check_async_events(now);
  if (port_check_ && now >= *port_check_) check_port();
  advance_waits(now);
  advance_teardowns(now);
  if (now >= next_sweep_ && std::exchange(queues_.slot_pool().is_short, false)) {
    next_sweep_ = now + sweep_interval + std::ssize(connections_) * sweep_interval_a_connection;
    connections_.for_each([](Connection& connection) { connection.return_slots_if_idle(); });
  }

  const auto given = notices_.begin() + std::min(end - next, std::ssize(notices_));
  next = std::transform(notices_.begin(), given, next, [](const Notice& notice) { return notice.event; });
  notices_.erase(notices_.begin(), given);
  checked_tick_ = notices_.empty() && teardowns_.empty() && waits_.empty() ? coarse_tick() : no_tick;
  return next;
}

std::optional<Clock::time_point> Transport::next_deadline() const noexcept {
  std::optional<Clock::time_point> earliest = port_check_;
  for (const Teardown& teardown : teardowns_) {
    const Clock::time_point step = teardown.connection->drained_at();
    earliest = std::min(step, earliest.value_or(step));
  }
  for (const Wait& wait : waits_) earliest = std::min(wait.deadline, earliest.value_or(wait.deadline));
  return earliest;
}

void Transport::take_completion_events() noexcept {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  // There is one event a request, and one request at a time.
  if (ibv_get_cq_event(queues_.channel(), &queue, &context) != 0) return;
  ibv_ack_cq_events(queue, 1);
  ++completion_events_;
  armed_ = false;
}

bool Transport::arm() noexcept {
  may_be_asleep_ = false;
  refill();
  const Waiter::Ready ready = queues_.waiter().clear();
  if (ready.completions) take_completion_events();
  if (ready.device) queues_.device().route_events();

  // Room may have come from a completion that made no event, and then nothing else tells the core to try again.
  if (refused_post_ && made_room_) {
    refused_post_ = false;
    return false;
  }
  const std::optional<Clock::time_point> step = next_deadline();
  if (queues_.waiter().has_async_event() || !notices_.empty() || (step && *step <= Clock::now())) {
    schedule_housekeeping();
    return false;
  }
  queues_.waiter().set_alarm(step);

  if (!std::exchange(armed_, true)) request_event(completion_events_);
  // A completion that came before the request need not raise an event.
  may_be_asleep_ = !has_completion() && notices_.empty();
  return may_be_asleep_;
}

}  // namespace heddle::verbs
