#include "request/inbox.hpp"

#include <sys/eventfd.h>

#include <boost/lockfree/queue.hpp>

#include "base/failure.hpp"

namespace heddle::detail {

struct Inbox::Ring : boost::lockfree::queue<Job> {
  using queue::queue;
};

Inbox::Inbox(Counted& worker, std::size_t capacity)
    : worker_(&worker),
      capacity_(capacity),
      ring_(std::make_unique<Ring>(capacity)),
      bell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!bell_) throw Error(system_failure(errno, "cannot create a worker's wake-up descriptor"));
}

Inbox::~Inbox() = default;

Status Inbox::reserve() noexcept {
  if (is_closed_) return {Code::cancelled, "cannot post a job: the worker was destroyed"};
  for (std::size_t reserved = reserved_; reserved < capacity_;) {
    if (reserved_.compare_exchange_weak(reserved, reserved + 1)) return {};
  }
  return Status(Code::full);
}

void Inbox::deliver(const Job& job) noexcept {
  ring_->push(job);  // which has a node for each reservation
  ++waiting_;
  is_closed_ ? close() : wake();
}

void Inbox::wake() noexcept {
  if (is_asleep_ && is_asleep_.exchange(false)) ring();
}

void Inbox::ring() const noexcept { ::eventfd_write(bell_.get(), 1); }

bool Inbox::take(Job& job) noexcept {
  if (!ring_->pop(job)) return false;
  --waiting_;
  --reserved_;
  return true;
}

bool Inbox::fall_asleep() noexcept {
  eventfd_t rings = 0;
  ::eventfd_read(bell_.get(), &rings);
  // A poster counts its job and then looks at this flag, so one of us sees the other.
  is_asleep_ = true;
  return waiting_ <= 0;
}

void Inbox::close() noexcept {
  is_closed_ = true;
  for (Job job{}; take(job);) job.finish(job.storage, false);
}

}  // namespace heddle::detail
