// Undoes what libfabric does to the process that loads it.
#pragma once

#include <rdma/fabric.h>
#include <sched.h>
#include <sys/epoll.h>

#include <array>
#include <csignal>
#include <mutex>
#include <optional>

namespace heddle::ofi {

// Held around the calls in which libfabric starts its providers. Puts back the signal handlers and this thread's CPU
// affinity. The first one also starts libfabric. Throws in a child that was forked during one.
class GuestScope {
 public:
  GuestScope();
  GuestScope(const GuestScope&) = delete;
  GuestScope& operator=(const GuestScope&) = delete;
  ~GuestScope();

 private:
  // Counts the scopes that hold the lock or wait for it.
  struct Entry {
    Entry();
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();
  };

  Entry entry_;
  // Or one scope could save, and later put back, a handler that libfabric installed during another.
  std::lock_guard<std::mutex> lock_;
  std::array<struct sigaction, 32> handlers_{};
  cpu_set_t cpus_{};
  bool has_cpus_;
};

// libfabric does not hand out its sockets. These find them, and none of the host program's, by following the epoll
// set `descriptor` to all that it watches at any depth.

// Without /proc they find nothing.
bool can_find_descriptors() noexcept;
// libfabric opens everything without O_CLOEXEC.
void close_on_exec_under(int descriptor) noexcept;

struct Watched {
  int descriptor;
  epoll_event event;
};
// The one member of the epoll set `descriptor`. Nothing if it has more, or none.
std::optional<Watched> find_sole_member(int descriptor);

// The socket of a connected tcp endpoint, or -1 if its connection has ended. Needs no /proc, descriptor or memory.
int find_socket(fid_ep& endpoint) noexcept;

}  // namespace heddle::ofi
