#include "completion_queue.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "endpoint.hpp"

namespace heddle::fabric {
namespace {

CompletionQueue& queue_of(fid_cq* handle) noexcept { return *static_cast<CompletionQueue*>(handle); }

/// Each format begins like the next.
std::size_t entry_size_of(fi_cq_format format) noexcept {
  switch (format) {
    case FI_CQ_FORMAT_MSG: return sizeof(fi_cq_msg_entry);
    case FI_CQ_FORMAT_DATA: return sizeof(fi_cq_data_entry);
    case FI_CQ_FORMAT_TAGGED: return sizeof(fi_cq_tagged_entry);
    default: return sizeof(fi_cq_entry);
  }
}

ssize_t read_from(fid_cq* handle, void* entries, std::size_t most, fi_addr_t* sources) noexcept {
  const Domain::Lock lock(queue_of(handle).domain);
  return queue_of(handle).read(entries, most, sources);
}

ssize_t wait_from(fid_cq* handle, void* entries, std::size_t most, fi_addr_t* sources, const void* /*condition*/,
                  int timeout) noexcept {
  return guarded([&] { return queue_of(handle).wait_and_read(entries, most, sources, timeout); });
}

const char* explain(fid_cq* /*handle*/, int code, const void* data, char* text, std::size_t length) noexcept {
  const char* const why = data ? static_cast<const char*>(data) : Status(static_cast<Code>(code)).message();
  if (text && length != 0) std::snprintf(text, length, "%s", why);
  return text && length != 0 ? text : why;
}

fi_ops_cq queue_calls{
    .size = sizeof queue_calls,
    .read = [](fid_cq* handle, void* entries, std::size_t most) { return read_from(handle, entries, most, nullptr); },
    .readfrom = read_from,
    .readerr =
        [](fid_cq* handle, fi_cq_err_entry* entry, std::uint64_t) {
          const Domain::Lock lock(queue_of(handle).domain);
          return queue_of(handle).read_error(*entry);
        },
    .sread = [](fid_cq* handle, void* entries, std::size_t most, const void* condition,
                int timeout) { return wait_from(handle, entries, most, nullptr, condition, timeout); },
    .sreadfrom = wait_from,
    .signal =
        [](fid_cq* handle) {
          queue_of(handle).signal();
          return 0;
        },
    .strerror = explain};

}  // namespace

int CompletionQueue::check(const fi_cq_attr& attributes) noexcept {
  const bool is_known = attributes.format <= FI_CQ_FORMAT_TAGGED && is_known_wait(attributes.wait_obj);
  return is_known && (attributes.flags & ~FI_AFFINITY) == 0 ? 0 : -FI_ENOSYS;
}

CompletionQueue::CompletionQueue(Domain& its_domain, fi_cq_attr& attributes, void* user)
    : fid_cq{{FI_CLASS_CQ, user, closing_calls<CompletionQueue, fid_cq>()}, &queue_calls},
      Member(its_domain),
      entry_size_(entry_size_of(attributes.format)) {
  if (attributes.format == FI_CQ_FORMAT_UNSPEC) attributes.format = FI_CQ_FORMAT_CONTEXT;
}

void CompletionQueue::grow() {
  std::vector<fi_cq_tagged_entry> larger(2 * ring_.size());
  for (std::size_t place = head_; place != tail_; ++place) larger[place % larger.size()] = ring_[place & mask_];
  ring_ = std::move(larger);
  mask_ = ring_.size() - 1;
}

void CompletionQueue::add_error(const fi_cq_tagged_entry& entry, int error, const Status& why, std::size_t overflow) {
  failures_.push_back({entry, error, why, overflow, tail_});
}

inline ssize_t CompletionQueue::take(void* entries, std::size_t most, fi_addr_t* sources) noexcept {
  const std::size_t end = failures_.empty() ? tail_ : failures_.front().place;
  if (head_ == end) return failures_.empty() ? -FI_EAGAIN : -FI_EAVAIL;
  const std::size_t count = std::min(most, end - head_);
  for (std::size_t place = 0; place < count; ++place) {
    const fi_cq_tagged_entry& entry = ring_[head_++ & mask_];
    if (entry_size_ == sizeof entry) [[likely]] {
      copy_entry(entry, static_cast<fi_cq_tagged_entry*>(entries)[place]);
    } else {
      std::memcpy(static_cast<std::byte*>(entries) + place * entry_size_, &entry, entry_size_);
    }
    if (sources) sources[place] = FI_ADDR_NOTAVAIL;
  }
  return static_cast<ssize_t>(count);
}

/// Callers read until nothing is left, and only then act on what they have. To poll for that last read would delay
/// them.
ssize_t CompletionQueue::read(void* entries, std::size_t most, fi_addr_t* sources) noexcept {
  if (most == 0 || (head_ == tail_ && !std::exchange(has_just_found_, false))) {
    for (Port* port : ports) port->progress();
    has_just_found_ = head_ != tail_;
  }
  return take(entries, most, sources);
}

ssize_t CompletionQueue::wait_and_read(void* entries, std::size_t most, fi_addr_t* sources, int timeout) {
  ssize_t result = -FI_EAGAIN;
  domain.wait([&] { return (result = take(entries, most, sources)) != -FI_EAGAIN || is_signalled_.exchange(false); },
              timeout);
  return result;
}

void CompletionQueue::signal() noexcept {
  is_signalled_ = true;
  domain.wake();
}

/// Later versions of the entry are longer, so only these fields are written.
ssize_t CompletionQueue::read_error(fi_cq_err_entry& entry) noexcept {
  if (failures_.empty()) return -FI_EAGAIN;
  const Failure& failure = failures_.front();
  std::memcpy(&entry, &failure.entry, sizeof failure.entry);
  entry.olen = failure.overflow;
  entry.err = failure.error;
  entry.prov_errno = static_cast<int>(failure.why.code());
  last_failure_ = failure.why;
  failures_.pop_front();
  if (entry.err_data && entry.err_data_size != 0) {
    std::snprintf(static_cast<char*>(entry.err_data), entry.err_data_size, "%s", last_failure_.message());
    entry.err_data_size = std::strlen(static_cast<char*>(entry.err_data)) + 1;
  } else {
    // The size stays 0, so that an entry which is used again does not seem to have a buffer of its own.
    entry.err_data = const_cast<char*>(last_failure_.message());
  }
  return 1;
}

}  // namespace heddle::fabric
