// The objects that have nothing to do: the fabric, and event queues, which RDM endpoints never write to.
#include <poll.h>
#include <rdma/fi_eq.h>

#include "domain.hpp"

namespace heddle::fabric {
namespace {

struct EventQueue : fid_eq {
  static bool is_in_use() noexcept { return false; }
};

fi_ops_eq event_calls{
    .size = sizeof event_calls,
    .read = [](fid_eq*, std::uint32_t*, void*, std::size_t, std::uint64_t) -> ssize_t { return -FI_EAGAIN; },
    .readerr = [](fid_eq*, fi_eq_err_entry*, std::uint64_t) -> ssize_t { return -FI_EAGAIN; },
    .write = unsupported,
    .sread = [](fid_eq*, std::uint32_t*, void*, std::size_t, int timeout, std::uint64_t) -> ssize_t {
      ::poll(nullptr, 0, timeout);
      return -FI_EAGAIN;
    },
    .strerror = [](fid_eq*, int number, const void*, char*, std::size_t) { return fi_strerror(number); }};

int open_event_queue(fid_fabric* /*fabric*/, fi_eq_attr* attributes, fid_eq** queue, void* context) noexcept {
  if ((attributes->flags & FI_WRITE) != 0 || !is_known_wait(attributes->wait_obj)) return -FI_ENOSYS;
  *queue = new (std::nothrow) EventQueue{{{FI_CLASS_EQ, context, closing_calls<EventQueue, fid_eq>()}, &event_calls}};
  return *queue ? 0 : -FI_ENOMEM;
}

struct Fabric : fid_fabric {
  static bool is_in_use() noexcept { return false; }
};

fi_ops_fabric fabric_calls{.size = sizeof fabric_calls,
                           .domain = Domain::open,
                           .passive_ep = unsupported,
                           .eq_open = open_event_queue,
                           .wait_open = unsupported,
                           .trywait = unsupported,
                           .domain2 = unsupported};

}  // namespace

int open_fabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) noexcept {
  *fabric = new (std::nothrow)
      Fabric{{{FI_CLASS_FABRIC, context, closing_calls<Fabric, fid_fabric>()}, &fabric_calls, attributes->api_version}};
  return *fabric ? 0 : -FI_ENOMEM;
}

}  // namespace heddle::fabric
