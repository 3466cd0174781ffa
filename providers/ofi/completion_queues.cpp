#include "completion_queues.hpp"

#include <algorithm>
#include <array>

namespace heddle::ofi {
namespace {

// Fewer would make a read cheaper still, but each queue costs three descriptors and some 400 KiB.
constexpr size_t endpoints_per_queue = 32;
// Long enough to span a round trip, so that the reply to a request does not have to go through epoll.
constexpr unsigned empty_reads_to_park = 128;

// Of the rest, net's never goes quiet, efa has none while it uses shared memory, and cxi's manual asks for a timeout.
bool has_reliable_descriptor(std::string_view variant) noexcept { return variant == "tcp" || variant == "verbs"; }

}  // namespace

CompletionQueues::CompletionQueues(const Domain& domain, size_t size) : domain_{domain}, size_{size}, first_{&open()} {}

CompletionQueue& CompletionQueues::open() {
  const bool waits = has_reliable_descriptor(domain_.offer().variant);
  fi_cq_attr attributes{.size = size_, .format = FI_CQ_FORMAT_MSG, .wait_obj = waits ? FI_WAIT_FD : FI_WAIT_NONE};
  std::list<CompletionQueue> fresh(1);
  CompletionQueue& queue = fresh.front();
  queue.self = fresh.begin();
  domain_.check(fi_cq_open(domain_.get(), &attributes, Out{queue.handle}, nullptr), "fi_cq_open");
  if (waits) domain_.check(fi_control(&queue.handle->fid, FI_GETWAIT, &queue.descriptor), "fi_control(FI_GETWAIT)");
  if (uses_several_) queue.signal = find_sole_member(queue.descriptor);
  if (waiter_ >= 0) watch(queue);
  active_.splice(active_.end(), fresh);
  return queue;
}

void CompletionQueues::report_to(int waiter) {
  waiter_ = waiter;
  watch(first());
}

void CompletionQueues::use_several() {
  uses_several_ = true;
  first().signal = find_sole_member(first().descriptor);
}

void CompletionQueues::watch(CompletionQueue& queue) const {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = &queue}};
  if (::epoll_ctl(waiter_, EPOLL_CTL_ADD, queue.descriptor, &event) != 0) domain_.check(-errno, "epoll_ctl");
  close_on_exec_under(queue.descriptor);
}

CompletionQueue& CompletionQueues::attach() {
  const auto choose = [&]() -> CompletionQueue& {
    const auto has_room = [](const CompletionQueue& queue) { return queue.endpoints < endpoints_per_queue; };
    if (!uses_several_ || has_room(first())) return first();
    for (auto* queues : {&parked_, &active_}) {
      if (const auto found = std::ranges::find_if(*queues, has_room); found != queues->end()) return *found;
    }
    return open();
  };
  CompletionQueue& queue = choose();
  ++queue.endpoints;
  return queue;
}

void CompletionQueues::detach(CompletionQueue& queue) noexcept {
  if (--queue.endpoints > 0 || &queue == first_) return;
  // Closing alone would leave it in the set while a forked child has a copy of its descriptor.
  ::epoll_ctl(waiter_, EPOLL_CTL_DEL, queue.descriptor, nullptr);
  (queue.is_parked ? parked_ : active_).erase(queue.self);
}

void CompletionQueues::activate(CompletionQueue& queue) noexcept {
  queue.empty_reads = 0;
  if (std::exchange(queue.is_parked, false)) active_.splice(active_.end(), parked_, queue.self);
}

// It leaves `waiter_` as well, since each set that watches a socket slows its sender.
void CompletionQueues::mute(CompletionQueue& queue) const noexcept {
  if (!queue.signal) return;
  queue.muted = true;
  epoll_event nothing{.data = queue.signal->event.data};
  ::epoll_ctl(queue.descriptor, EPOLL_CTL_MOD, queue.signal->descriptor, &nothing);
  ::epoll_ctl(waiter_, EPOLL_CTL_DEL, queue.descriptor, nullptr);
}

// If the kernel has no memory for this, the queue stays active.
bool CompletionQueues::unmute(CompletionQueue& queue) const noexcept {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = &queue}};
  queue.muted = ::epoll_ctl(queue.descriptor, EPOLL_CTL_MOD, queue.signal->descriptor, &queue.signal->event) != 0 ||
                (::epoll_ctl(waiter_, EPOLL_CTL_ADD, queue.descriptor, &event) != 0 && errno != EEXIST);
  return !queue.muted;
}

bool CompletionQueues::try_wait(CompletionQueue& queue) const noexcept {
  queue.busy_reads = 0;
  if (queue.muted && !unmute(queue)) return false;
  fid* object = &queue.handle->fid;
  return queue.descriptor < 0 || fi_trywait(domain_.fabric(), &object, 1) == 0;
}

bool CompletionQueues::may_sleep() noexcept {
  return std::ranges::all_of(active_, [&](CompletionQueue& queue) { return try_wait(queue); });
}

void CompletionQueues::park_idle() noexcept {
  for (auto next = active_.begin(); next != active_.end();) {
    CompletionQueue& queue = *next++;
    if (queue.empty_reads < empty_reads_to_park) continue;
    // Asking makes progress, so this one may have taken buffers just now.
    if (!try_wait(queue)) return activate(queue);
    queue.is_parked = true;
    parked_.splice(parked_.end(), active_, queue.self);
  }
}

// Returns whether any was parked.
bool CompletionQueues::activate_signalled() noexcept {
  if (parked_.empty()) return false;
  const size_t before = parked_.size();
  std::array<epoll_event, 64> events;
  const int count = ::epoll_wait(waiter_, events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i) {
    if (auto* queue = static_cast<CompletionQueue*>(events[i].data.ptr)) activate(*queue);
  }
  return parked_.size() < before;
}

}  // namespace heddle::ofi
