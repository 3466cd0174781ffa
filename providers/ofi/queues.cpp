#include "queues.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace heddle::ofi {
namespace {

// Fewer would make a read cheaper still, but each queue costs three descriptors and some 400 KiB.
constexpr size_t members_a_queue = 32;
// Long enough to span a round trip, so that a peer in conversation is heard without the detour.
constexpr unsigned empty_reads_to_doze = 128;

// Of the rest, net's never goes quiet, efa has none while it uses shared memory, and cxi's manual asks for a timeout.
bool has_reliable_descriptor(std::string_view variant) noexcept { return variant == "tcp" || variant == "verbs"; }

}  // namespace

Queues::Queues(const Domain& domain, size_t size) : domain_{domain}, size_{size}, first_{&open()} {}

Queue& Queues::open() {
  const bool waits = has_reliable_descriptor(domain_.offer().variant);
  fi_cq_attr attributes{.size = size_, .format = FI_CQ_FORMAT_MSG, .wait_obj = waits ? FI_WAIT_FD : FI_WAIT_NONE};
  std::list<Queue> fresh(1);
  Queue& queue = fresh.front();
  queue.self = fresh.begin();
  domain_.check(fi_cq_open(domain_.get(), &attributes, Out{queue.handle}, nullptr), "fi_cq_open");
  if (waits) domain_.check(fi_control(&queue.handle->fid, FI_GETWAIT, &queue.descriptor), "fi_control(FI_GETWAIT)");
  if (is_spread_) queue.signal = find_sole_member(queue.descriptor);
  if (waiter_ >= 0) watch(queue);
  awake_.splice(awake_.end(), fresh);
  return queue;
}

void Queues::report_to(int waiter) {
  waiter_ = waiter;
  watch(first());
}

void Queues::spread() {
  is_spread_ = true;
  first().signal = find_sole_member(first().descriptor);
}

void Queues::watch(Queue& queue) const {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = &queue}};
  if (::epoll_ctl(waiter_, EPOLL_CTL_ADD, queue.descriptor, &event) != 0) domain_.check(-errno, "epoll_ctl");
  close_on_exec_under(queue.descriptor);
}

Queue& Queues::join() {
  const auto choose = [&]() -> Queue& {
    const auto has_room = [](const Queue& queue) { return queue.members < members_a_queue; };
    if (!is_spread_ || has_room(first())) return first();
    for (auto* queues : {&dozing_, &awake_}) {
      if (const auto found = std::ranges::find_if(*queues, has_room); found != queues->end()) return *found;
    }
    return open();
  };
  Queue& queue = choose();
  ++queue.members;
  return queue;
}

void Queues::leave(Queue& queue) noexcept {
  if (--queue.members > 0 || &queue == first_) return;
  // Closing alone would leave it in the set while a forked child has a copy of its descriptor.
  ::epoll_ctl(waiter_, EPOLL_CTL_DEL, queue.descriptor, nullptr);
  (queue.dozes ? dozing_ : awake_).erase(queue.self);
}

void Queues::wake(Queue& queue) noexcept {
  queue.empty_reads = 0;
  if (std::exchange(queue.dozes, false)) awake_.splice(awake_.end(), dozing_, queue.self);
}

// It leaves `waiter_` as well, since each set that watches a socket slows its sender.
void Queues::mute(Queue& queue) const noexcept {
  if (!queue.signal) return;
  queue.muted = true;
  epoll_event nothing{.data = queue.signal->event.data};
  ::epoll_ctl(queue.descriptor, EPOLL_CTL_MOD, queue.signal->descriptor, &nothing);
  ::epoll_ctl(waiter_, EPOLL_CTL_DEL, queue.descriptor, nullptr);
}

// If the kernel has no memory for this, the queue stays awake.
bool Queues::unmute(Queue& queue) const noexcept {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = &queue}};
  queue.muted = ::epoll_ctl(queue.descriptor, EPOLL_CTL_MOD, queue.signal->descriptor, &queue.signal->event) != 0 ||
                (::epoll_ctl(waiter_, EPOLL_CTL_ADD, queue.descriptor, &event) != 0 && errno != EEXIST);
  return !queue.muted;
}

bool Queues::is_safe_to_leave(Queue& queue) const noexcept {
  queue.busy_reads = 0;
  if (queue.muted && !unmute(queue)) return false;
  fid* object = &queue.handle->fid;
  return queue.descriptor < 0 || fi_trywait(domain_.fabric(), &object, 1) == 0;
}

bool Queues::may_sleep() noexcept {
  return std::ranges::all_of(awake_, [&](Queue& queue) { return is_safe_to_leave(queue); });
}

void Queues::let_quiet_ones_doze() noexcept {
  for (auto next = awake_.begin(); next != awake_.end();) {
    Queue& queue = *next++;
    if (queue.empty_reads < empty_reads_to_doze) continue;
    // Asking makes progress, so this one may have taken buffers just now.
    if (!is_safe_to_leave(queue)) return wake(queue);
    queue.dozes = true;
    dozing_.splice(dozing_.end(), awake_, queue.self);
  }
}

// Returns whether any woke.
bool Queues::wake_signalled() noexcept {
  if (dozing_.empty()) return false;
  const size_t before = dozing_.size();
  std::array<epoll_event, 64> events;
  const int count = ::epoll_wait(waiter_, events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i) {
    if (auto* queue = static_cast<Queue*>(events[i].data.ptr)) wake(*queue);
  }
  return dozing_.size() < before;
}

}  // namespace heddle::ofi
