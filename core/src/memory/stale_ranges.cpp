#include "memory/stale_ranges.hpp"

#include <pthread.h>

#include <boost/lockfree/queue.hpp>
#include <memory>
#include <mutex>

namespace heddle::detail::stale_ranges {
namespace {

struct State {
  boost::lockfree::queue<Range, boost::lockfree::capacity<capacity>> queue;
  std::atomic<bool> overflowed = false;
  std::atomic<std::uint64_t> reported = 0;
  std::atomic<std::uint64_t> delivered = 0;
  std::mutex mutex;
  List<Subscriber, Subscriber> subscribers;
};

/// Made for the first subscriber. Never destroyed, since memory is still unmapped while the process exits.
std::atomic<State*> instance = nullptr;

State* create() {
  instance = new State;
  // A child must leave the caches that it inherits alone: their registrations are its parent's.
  ::pthread_atfork([] { instance.load()->mutex.lock(); }, [] { instance.load()->mutex.unlock(); },
                   [] {
                     instance.load()->subscribers.clear();
                     instance.load()->mutex.unlock();
                   });
  return instance;
}

}  // namespace

void subscribe(Subscriber& subscriber) {
  static State& state = *create();
  const std::lock_guard lock(state.mutex);
  state.subscribers.push_back(subscriber);
}

void unsubscribe(Subscriber& subscriber) noexcept {
  const std::lock_guard lock(instance.load()->mutex);
  leave<Subscriber>(subscriber);
}

void report(Range pages) noexcept {
  State* state = instance;
  if (!state) return;
  if (!state->queue.bounded_push(pages)) state->overflowed = true;
  ++state->reported;
}

void deliver() noexcept {
  State* state = instance;
  if (!state) return;
  const std::uint64_t wanted = state->reported;
  if (state->delivered >= wanted) return;
  const std::lock_guard lock(state->mutex);
  const auto tell = [&](Range pages) {
    for (Subscriber& subscriber : state->subscribers) subscriber.on_stale(pages);
  };
  // The reports counted so far are at the front of the queue, so this ends however fast others follow.
  const std::uint64_t reported = state->reported;
  Range pages;
  for (std::size_t i = 0; i <= capacity && state->queue.pop(pages); ++i) tell(pages);
  if (state->overflowed.exchange(false)) tell({0, Range::top});
  state->delivered = reported;
}

}  // namespace heddle::detail::stale_ranges
