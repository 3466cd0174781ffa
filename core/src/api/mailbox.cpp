#include "heddle/mailbox.hpp"

#include "request/inbox.hpp"

namespace heddle {

Status Mailbox::reserve() const noexcept {
  return inbox_ ? inbox_->reserve() : Status(Code::invalid_argument, "cannot post a job: the mailbox handle is empty");
}

void Mailbox::deliver(const detail::Job& job) const noexcept {
  // The job may run, and destroy this handle and the worker, before the call returns.
  std::shared_ptr(inbox_)->deliver(job);
}

}  // namespace heddle
