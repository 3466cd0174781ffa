#include "memory/monitor.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <mutex>
#include <span>

#include "memory/address_map.hpp"
#include "memory/stale_ranges.hpp"

namespace heddle::detail {
namespace {

constexpr int probes_before_giving_up = 16;

Descriptor open_userfaultfd() {
  // A process without privileges gets one only if it asks for no faults of the kernel's. We want none at all.
  Descriptor events(static_cast<int>(::syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)));
  uffdio_api api{.api = UFFD_API,
                 .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
  if (!events || ::ioctl(events.get(), UFFDIO_API, &api) != 0) throw Error(system_failure(errno, "userfaultfd"));
  return events;
}

/// While it lives, this thread and those that it starts take no signals, which are the host program's.
class SignalsBlocked {
 public:
  SignalsBlocked() noexcept {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

struct UnmapMonitor::Registry {
  std::mutex mutex;
  std::weak_ptr<UnmapMonitor> current;
  List<UnmapMonitor, UnmapMonitor> running;  ///< The current one, and any that is about to stop.

  static Registry& get() {
    static Registry* const instance = [] {
      auto* made = new Registry;  // never destroyed: other threads may still use it while the process exits
      ::pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, [] { get().forget_parent(); });
      return made;
    }();
    return *instance;
  }

  /// If the child kept the descriptor, the parent's memory would stay watched with nobody left to read its events.
  void forget_parent() noexcept {
    for (UnmapMonitor& monitor : running) {
      monitor.events_ = {};
      monitor.stop_ = {};
      monitor.is_running_ = false;
    }
    running.clear();
    current.reset();
    mutex.unlock();
  }

  void stop(UnmapMonitor* monitor) noexcept {
    const std::lock_guard lock(mutex);
    if (is_in<UnmapMonitor>(*monitor)) delete monitor;  // otherwise its thread is our parent's
  }
};

std::shared_ptr<UnmapMonitor> UnmapMonitor::share() {
  Registry& registry = Registry::get();
  // Outside the lock, which its deleter takes.
  std::shared_ptr<std::unique_ptr<UnmapMonitor, void (*)(UnmapMonitor*)>> owner =
      std::make_shared<decltype(owner)::element_type>(nullptr, [](UnmapMonitor* last) { Registry::get().stop(last); });
  const std::lock_guard lock(registry.mutex);
  if (std::shared_ptr<UnmapMonitor> monitor = registry.current.lock()) return monitor;
  owner->reset(new UnmapMonitor);
  registry.running.push_back(**owner);
  std::shared_ptr<UnmapMonitor> monitor(owner, owner->get());
  registry.current = monitor;
  return monitor;
}

UnmapMonitor::UnmapMonitor() : events_(open_userfaultfd()), probe_(map_pages(page_size())) {
  const Range probe = Range::of({probe_.get(), page_size()});
  if (!private_mappings_around(probe)) raise(Code::system_error, "/proc/thread-self/maps cannot be read");
  stop_ = Descriptor(::eventfd(0, EFD_CLOEXEC));
  if (!stop_) throw Error(system_failure(errno, "eventfd"));
  try {
    if (!watch_exactly(probe)) throw Error(system_failure(errno, "userfaultfd in write-protect mode"));
    const SignalsBlocked blocked;
    thread_ = std::thread([this] { run(); });
  } catch (...) {
    events_ = {};  // or unmapping the probe would wait for a thread that never started
    throw;
  }
  ::pthread_setname_np(thread_.native_handle(), "heddle-unmap");
}

UnmapMonitor::~UnmapMonitor() {
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

bool UnmapMonitor::watch_exactly(Range range) const noexcept {
  // No page is ever protected, so this brings events and no faults.
  uffdio_register request{.range = {range.start, range.size()}, .mode = UFFDIO_REGISTER_MODE_WP};
  return ::ioctl(events_.get(), UFFDIO_REGISTER, &request) == 0;
}

bool UnmapMonitor::watch(Range range) const noexcept {
  // Watching part of a mapping would split it. Then mremap on it fails, and the pieces use up vm.max_map_count.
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

void UnmapMonitor::run() noexcept {
  std::array<pollfd, 2> waits{{{.fd = events_.get(), .events = POLLIN}, {.fd = stop_.get(), .events = POLLIN}}};
  while (waits[1].revents == 0) {
    if (::poll(waits.data(), waits.size(), -1) > 0 && waits[0].revents != 0 && !read_events()) return;
  }
  // That ends all watching. It cannot be left to the destructor: an ending thread discards its stack, which may be
  // watched.
  events_ = {};
}

/// False if the descriptor has gone, as when a program closes all that it has.
bool UnmapMonitor::read_events() noexcept {
  std::array<uffd_msg, 32> events;
  ++reads_;
  const ssize_t size = ::read(events_.get(), events.data(), sizeof events);
  if (size <= 0 && errno != EAGAIN && errno != EINTR) is_running_ = false;
  for (const uffd_msg& event : std::span(events).first(size > 0 ? size / sizeof(uffd_msg) : 0)) {
    if (event.event == UFFD_EVENT_REMAP) {
      stale_ranges::report({event.arg.remap.from, event.arg.remap.from + event.arg.remap.len});
    } else if (event.event == UFFD_EVENT_UNMAP || event.event == UFFD_EVENT_REMOVE) {
      stale_ranges::report({event.arg.remove.start, event.arg.remove.end});
    }
  }
  ++reads_;
  reads_.notify_all();
  return is_running_;
}

}  // namespace heddle::detail
