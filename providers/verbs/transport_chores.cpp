// What a transport does besides taking completions: rare events, teardown, and getting ready to sleep.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "transport.hpp"

namespace heddle::verbs {
namespace {

using namespace std::chrono_literals;

/// Looking for asynchronous events is a system call, so steady polling does it no more often than this.
constexpr auto look_interval = 100ms;
/// A teardown waits for such an event.
constexpr auto teardown_look_interval = 1ms;
/// Destroying a queue pair waits for the firmware, and live connections wait meanwhile.
constexpr int max_releases_a_poll = 4;
constexpr auto sweep_interval = 5ms;
constexpr int most_blind_polls = 31;

const char* breakdown_in(const Mailbox& mailbox) noexcept {
  if (mailbox.has(IBV_EVENT_DEVICE_FATAL)) return "has failed or was removed";
  if (mailbox.has(IBV_EVENT_CQ_ERR)) return "reports a fatal error of the completion queue";
  return mailbox.has(IBV_EVENT_SRQ_ERR) ? "reports a fatal error of the shared receive queue" : nullptr;
}

/// How long the device resends a packet that gets no answer.
Clock::duration retry_time(const Options& options) noexcept {
  return 4096ns * (std::int64_t{options.retries + 1} << options.ack_timeout);
}

}  // namespace

void Transport::hasten_chores() noexcept {
  quiet_tick_ = no_tick;
  blind_polls_ = 0;
  if (std::exchange(may_be_asleep_, false)) waiter_.wake();
}

void Transport::notify(heddle_event_kind kind, const Connection& connection, const void* data) noexcept {
  notices_.push_back({{kind, 0, connection.owner(), data}, &connection});
  hasten_chores();
}

void Transport::on_fault(const Fault& fault) noexcept {
  if (Connection* connection = connections_.find(fault.queue_pair)) connection->on_fault(fault);
}

void Transport::break_down(std::string_view reason, int error) noexcept {
  if (breakdown_) return;
  breakdown_ = failure_from([&] {
    return Failure(HEDDLE_CAUSE_OTHER,
                   fmt::format("{} {}{}", device().name(), reason, error == 0 ? "" : ": " + errno_text(error)));
  });
  waiter_.ignore_device();
  connections_.for_each([&](Connection& connection) { connection.fail(*breakdown_); });
}

void Transport::begin_teardown(Connection& connection) noexcept {
  // The core has given it up, and would answer a late FAILED with a second disconnect.
  std::erase_if(notices_, [&](const Notice& notice) {
    return notice.connection == &connection &&
           (notice.event.kind == HEDDLE_EVENT_CONNECTED || notice.event.kind == HEDDLE_EVENT_FAILED);
  });
  teardowns_.push_back({&connection});
  hasten_chores();
}

/// Whether the queue pair may be destroyed. Its number may be reused at once, and libmlx5 would either drop or keep
/// what it left in the completion queue, so all of that is taken first.
bool Transport::is_clear(Teardown& teardown, Clock::time_point now) noexcept {
  if (!teardown.clear_at && now >= teardown.connection->silent_from()) teardown.clear_at = passed_ + lap();
  return teardown.clear_at && passed_ >= *teardown.clear_at;
}

void Transport::advance_teardowns(Clock::time_point now) noexcept {
  int released = 0;
  std::erase_if(teardowns_, [&](Teardown& teardown) {
    if (!is_clear(teardown, now) || released == max_releases_a_poll) return false;
    ++released;
    teardown.connection->release();
    connections_.erase(teardown.connection->number());
    return true;
  });
}

std::optional<Failure> Transport::port_outage() const {
  if (!device().port_is_down(route().port.number)) return std::nullopt;
  return failure_from([&] {
    return Failure(
        HEDDLE_CAUSE_OTHER,
        route().place() + " has gone down. Check its cable, its switch and, on InfiniBand, the subnet manager");
  });
}

/// A connection that sends nothing would never learn of it by itself.
void Transport::check_port() noexcept {
  port_check_.reset();
  if (const auto outage = port_outage()) connections_.for_each([&](Connection& each) { each.fail(*outage); });
}

void Transport::read_mailboxes(Clock::time_point now) noexcept {
  if (const char* news = breakdown_in(mailbox_)) break_down(news);
  // Connections outlive an outage that their retries can bridge.
  if (mailbox_.take(IBV_EVENT_PORT_ERR)) port_check_ = now + retry_time(options());
  connections_.for_each([](Connection& connection) { connection.read_mailbox(); });
}

/// Ends a poll, and returns its number of events.
std::size_t Transport::look_at_clock(Harvest harvest, heddle_event* events, std::size_t capacity) noexcept {
  const bool is_quiet = coarse_tick() == quiet_tick_;
  blind_polls_ = is_quiet ? most_blind_polls : 0;
  return (is_quiet ? harvest.end : do_chores(harvest.end, events + capacity, harvest.dry ? lap() : harvest.entries)) -
         events;
}

heddle_event* Transport::do_chores(heddle_event* next, heddle_event* end, std::size_t passed) noexcept {
  passed_ += passed;
  const Clock::time_point now = Clock::now();
  if (now - last_look_ >= (teardowns_.empty() ? look_interval : teardown_look_interval)) {
    last_look_ = now;
    device().route_events();
  }
  if (waiter_.take_news()) read_mailboxes(now);
  if (port_check_ && now >= *port_check_) check_port();
  advance_teardowns(now);
  if (now >= next_sweep_ && std::exchange(slot_pool_.strained, false)) {
    next_sweep_ = now + sweep_interval;
    connections_.for_each([](Connection& connection) { connection.yield_slots_if_idle(); });
  }

  const auto given = notices_.begin() + std::min(end - next, std::ssize(notices_));
  next = std::transform(notices_.begin(), given, next, [](const Notice& notice) { return notice.event; });
  notices_.erase(notices_.begin(), given);
  quiet_tick_ = notices_.empty() && teardowns_.empty() ? coarse_tick() : no_tick;
  return next;
}

std::optional<Clock::time_point> Transport::next_timed_chore() const noexcept {
  std::optional<Clock::time_point> earliest = port_check_;
  for (const Teardown& teardown : teardowns_) {
    const Clock::time_point step = teardown.connection->silent_from();
    earliest = std::min(step, earliest.value_or(step));
  }
  return earliest;
}

void Transport::take_completion_events() noexcept {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  // There is one event a request, and one request at a time.
  if (ibv_get_cq_event(channel_.get(), &queue, &context) != 0) return;
  ibv_ack_cq_events(queue, 1);
  ++completion_events_;
  armed_ = false;
}

bool Transport::arm() noexcept {
  may_be_asleep_ = false;
  refill();
  const Waiter::Ready ready = waiter_.clear();
  if (ready.completions) take_completion_events();
  if (ready.device) device().route_events();

  // Room may have come from a completion that made no event, and then nothing else tells the core to try again.
  if (std::exchange(made_room_, false)) {
    refused_post_ = false;
    return false;
  }
  const std::optional<Clock::time_point> step = next_timed_chore();
  if (waiter_.has_news() || !notices_.empty() || (step && *step <= Clock::now())) {
    hasten_chores();
    return false;
  }
  waiter_.set_alarm(step);

  if (!std::exchange(armed_, true)) request_event(completion_events_);
  // A completion that came before the request need not raise an event.
  may_be_asleep_ = !has_completion() && notices_.empty();
  return may_be_asleep_;
}

}  // namespace heddle::verbs
