#include "memory/monitor.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <array>
#include <cstdio>
#include <mutex>
#include <span>
#include <thread>

#include "base/thread.hpp"
#include "memory/address_map.hpp"
#include "memory/stale_ranges.hpp"

namespace heddle::detail {
namespace {

constexpr int probes_before_giving_up = 16;

/// Before 5.15 the kernel keeps a flag in place of a count of unreported changes, and the first of two clears it.
void require_counted_changes(const uffdio_api& api) {
  constexpr std::uint64_t feature_of_5_18 = 1 << 11;  // for distributions that carry new code under an old number
  utsname names{};
  std::pair version{0, 0};
  if (::uname(&names) == 0) std::sscanf(names.release, "%d.%d", &version.first, &version.second);
  if (version < std::pair{5, 15} && (api.features & feature_of_5_18) == 0) {
    raise(Code::system_error, "that needs Linux 5.15, and this is {}", names.release);
  }
}

Descriptor open_userfaultfd() {
  // A process without privileges gets one only if it asks for no faults of the kernel's. We want none at all.
  Descriptor events(static_cast<int>(::syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)));
  uffdio_api api{.api = UFFD_API,
                 .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
  if (!events || ::ioctl(events.get(), UFFDIO_API, &api) != 0) throw Error(system_failure(errno, "userfaultfd"));
  require_counted_changes(api);
  return events;
}

}  // namespace

UnmapMonitor& UnmapMonitor::get() {
  static std::mutex mutex;
  static UnmapMonitor* instance = nullptr;
  // A child has no such thread, and its copy of the descriptor is for its parent's memory.
  const auto forget_parent = [] {
    if (UnmapMonitor* inherited = std::exchange(instance, nullptr)) {
      inherited->is_running_ = false;
      inherited->events_ = {};
    }
    mutex.unlock();
  };
  [[maybe_unused]] static const int once =
      ::pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, forget_parent);
  const std::lock_guard lock(mutex);
  if (!instance) instance = new UnmapMonitor;
  return *instance;
}

UnmapMonitor::UnmapMonitor() : probe_(map_pages(page_size())), events_(open_userfaultfd()) {
  const Range probe = Range::of({probe_.get(), page_size()});
  if (!private_mappings_around(probe)) raise(Code::system_error, "/proc/thread-self/maps cannot be read");
  if (!watch_exactly(probe)) {
    if (errno != EINVAL) throw Error(system_failure(errno, "userfaultfd in write-protect mode"));
    raise(Code::system_error, "this kernel's userfaultfd has no write-protect mode, which on arm64 needs Linux 6.10");
  }
  start_background_thread("heddle-unmap", [this] { run(); });
}

bool UnmapMonitor::has_room() noexcept {
  if (--watches_until_count_ < 0) {
    const MappingCount mappings = count_mappings();
    watches_until_count_ = mappings.used / 4;  // so that each watch pays for reading only a few lines
    has_room_ = mappings.used < mappings.limit / 2;
  }
  return has_room_;
}

bool UnmapMonitor::watch_exactly(Range range) const noexcept {
  // No page is ever protected, so this brings events and no faults.
  uffdio_register request{.range = {range.start, range.size()}, .mode = UFFDIO_REGISTER_MODE_WP};
  return ::ioctl(events_.get(), UFFDIO_REGISTER, &request) == 0;
}

bool UnmapMonitor::watch(Range range) const noexcept {
  // Watching part of a mapping would split it, and then mremap on it fails.
  const std::optional<Range> mappings = private_mappings_around(range);
  return is_running_ && mappings && watch_exactly(*mappings);
}

bool UnmapMonitor::is_up_to_date() const noexcept {
  // The kernel frees addresses first and reports them later. In between, it refuses this call, which changes nothing.
  uffdio_writeprotect probe{.range = {reinterpret_cast<std::uintptr_t>(probe_.get()), page_size()},
                            .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
  for (int probes = 1; is_running_ && ::ioctl(events_.get(), UFFDIO_WRITEPROTECT, &probe) != 0; ++probes) {
    if (errno != EAGAIN || probes == probes_before_giving_up) return false;
    std::this_thread::yield();
  }
  if (const std::uint32_t reads = reads_; is_running_ && reads % 2 == 1) reads_.wait(reads);
  return is_running_;
}

/// Returns only if the descriptor has gone, as when a program closes all that it has.
void UnmapMonitor::run() noexcept {
  std::array<uffd_msg, 32> events;
  while (is_running_) {
    pollfd readable{.fd = events_.get(), .events = POLLIN};
    ::poll(&readable, 1, -1);
    ++reads_;
    const ssize_t size = ::read(events_.get(), events.data(), sizeof events);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) is_running_ = false;
    for (const uffd_msg& event : std::span(events).first(size > 0 ? size / sizeof(uffd_msg) : 0)) {
      if (event.event == UFFD_EVENT_REMAP) {
        stale_ranges::report({event.arg.remap.from, event.arg.remap.from + event.arg.remap.len});
      } else if (event.event == UFFD_EVENT_UNMAP || event.event == UFFD_EVENT_REMOVE) {
        stale_ranges::report({event.arg.remove.start, event.arg.remove.end});
      }
    }
    ++reads_;
    reads_.notify_all();
  }
}

}  // namespace heddle::detail
