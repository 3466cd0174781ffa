// libfabric does not hand out its sockets. These find them, and none of the host program's, by following the epoll
// set `descriptor` to all that it watches at any depth.
#pragma once

#include <rdma/fabric.h>
#include <sys/epoll.h>

#include <optional>

namespace heddle::ofi {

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
