#include "connection/setup_queue.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>

namespace heddle::detail {
namespace {

class ProviderStep final : public SetupStep {
 public:
  ProviderStep(void (*step)(void*), void (*done)(void*), void* argument) noexcept
      : SetupStep(Kind::provider, {}), step_(step), done_(done), argument_(argument) {}

 private:
  void run() override { step_(argument_); }
  void finish() override { done_(argument_); }

  void (*step_)(void*);
  void (*done_)(void*);
  void* argument_;
};

}  // namespace

SetupQueue::SetupQueue(Reactor& reactor, Log& log) noexcept
    : heddle_setup_thread{sizeof(heddle_setup_thread), run_for_provider}, reactor_(reactor), log_(log) {}

heddle_result SetupQueue::run_for_provider(const heddle_setup_thread* self, void (*step)(void*), void (*done)(void*),
                                           void* argument) noexcept try {
  auto& queue = *static_cast<SetupQueue*>(const_cast<heddle_setup_thread*>(self));
  if (queue.refuses_providers_) return HEDDLE_FAILED;
  queue.add(std::make_shared<ProviderStep>(step, done, argument));
  return HEDDLE_OK;
} catch (...) {
  return HEDDLE_FAILED;
}

void SetupQueue::await(std::shared_ptr<SetupStep> step, Waiter& waiter) {
  const auto same =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.step->purpose == step->purpose; });
  Entry& entry = same != entries_.end() ? *same : add(std::move(step));
  entry.waiters.push_back(waiter);
  waiter.step = entry.step.get();
}

SetupQueue::Entry& SetupQueue::add(std::shared_ptr<SetupStep> step) try {
  if (!bell_) {
    bell_ = Descriptor::any();
    if (!bell_) throw Error(system_failure(errno, "cannot create a descriptor to wait for set-up"));
    reactor_.watch(bell_.get(), EPOLLIN, *this);
  }
  std::list<Entry> added(1);
  added.front().step = step;
  SetupThread::get().add(std::move(step), bell_.get());
  entries_.splice(entries_.end(), added);
  start_thread();
  return entries_.back();
} catch (...) {
  close_bell_if_idle();
  throw;
}

void SetupQueue::start_thread() noexcept try {
  if (entries_.empty()) return;
  const SetupThread::Start result = SetupThread::get().start(bell_.get());
  if (result == SetupThread::Start::later) reactor_.set_deadline(*this, SetupThread::turn_time);
  if (result != SetupThread::Start::no_thread) return;
  log_.warn_once("set-up thread",
                 "cannot start a thread, so progress blocks while it looks up a name or opens a device. Raise the "
                 "limit on tasks (ulimit -u, or TasksMax= for a service) or on address space (ulimit -v)");
} catch (const std::bad_alloc&) {
  ::eventfd_write(bell_.get(), 1);  // in place of the deadline
}

void SetupQueue::stop_waiting(Waiter& waiter) noexcept {
  const SetupStep* const step = std::exchange(waiter.step, nullptr);
  if (!step) return;
  leave<Waiter>(waiter);
  waiter.then = nullptr;
  std::erase_if(entries_, [&](const Entry& entry) {
    return entry.step.get() == step && entry.waiters.empty() && SetupThread::get().withdraw(*step);
  });
  close_bell_if_idle();
}

void SetupQueue::close_bell_if_idle() noexcept {
  if (!bell_ || !entries_.empty()) return;
  reactor_.unwatch(bell_.get());
  Reactor::clear_deadline(*this);
  bell_ = {};
}

void SetupQueue::on_ready() {
  if (eventfd_t rings = 0; bell_) ::eventfd_read(bell_.get(), &rings);
  std::list<Entry> ended;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (SetupThread::get().has_ended(*entry->step)) ended.splice(ended.end(), entries_, entry);
  }
  close_bell_if_idle();
  // All of them first, so that no waiter asks again for what is here already.
  for (Entry& entry : ended) finish(*entry.step);
  for (Entry& entry : ended) resume_waiters(entry);
  start_thread();
}

void SetupQueue::finish(SetupStep& step) noexcept try {
  step.log.release();
  if (step.outcome.ok()) step.finish();
} catch (...) {
  step.outcome = current_failure();
}

void SetupQueue::resume_waiters(Entry& entry) noexcept {
  while (!entry.waiters.empty()) {
    Waiter& waiter = pop_front(entry.waiters);
    waiter.step = nullptr;
    waiter.task.guarded([&] { std::exchange(waiter.then, nullptr)(*entry.step); });
  }
}

void SetupQueue::shut_down(const Status& /*cause*/) noexcept {
  refuses_providers_ = true;
  // The last first, so that the thread begins no further one while this waits.
  for (; !entries_.empty(); entries_.pop_back()) {
    Entry& entry = entries_.back();
    SetupThread::get().abandon(*entry.step);
    if (entry.step->kind != SetupStep::Kind::lookup) entry.step->log.release();
    for (Waiter& waiter : entry.waiters) waiter.step = nullptr;
  }
  close_bell_if_idle();
}

}  // namespace heddle::detail
