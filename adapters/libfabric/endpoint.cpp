#include "endpoint.hpp"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>

#include "info.hpp"

namespace heddle::fabric {
namespace {

/// A peer that has yet to close is told enough to finish alone.
constexpr std::chrono::seconds close_timeout(2);

Port& port_at(fid* handle) noexcept { return *static_cast<Port*>(reinterpret_cast<fid_ep*>(handle)); }

template <class Step>
auto locked(fid* handle, Step step) noexcept {
  const Domain::Lock lock(port_at(handle).domain);
  return guarded([&] { return step(port_at(handle)); });
}

int close_port(fid* handle) noexcept {
  Port& port = port_at(handle);
  const int result = guarded([&] { return port.close_connections(); });
  const Domain::Lock lock(port.domain);
  delete &port;
  return result;
}

fi_ops object_calls{
    .size = sizeof object_calls,
    .close = close_port,
    .bind = [](fid* handle, fid* object,
               std::uint64_t flags) { return locked(handle, [&](Port& port) { return port.bind(*object, flags); }); },
    .control =
        [](fid* handle, int command, void*) {
          return locked(handle, [&](Port& port) { return command == FI_ENABLE ? port.enable() : -FI_ENOSYS; });
        },
    .ops_open = unsupported};

bool is_least_room(int level, int name) noexcept { return level == FI_OPT_ENDPOINT && name == FI_OPT_MIN_MULTI_RECV; }

fi_ops_ep endpoint_calls{.size = sizeof endpoint_calls,
                         .cancel =
                             [](fid* handle, void* context) {
                               return locked(handle, [&](Port& port) -> ssize_t {
                                 if (context && !port.receives.cancel(context)) port.sends.cancel(context);
                                 return 0;
                               });
                             },
                         .getopt =
                             [](fid* handle, int level, int name, void* value, std::size_t* length) {
                               if (!is_least_room(level, name)) return -FI_ENOPROTOOPT;
                               if (std::exchange(*length, sizeof(std::size_t)) < sizeof(std::size_t))
                                 return -FI_ETOOSMALL;
                               *static_cast<std::size_t*>(value) = port_at(handle).receives.least_room;
                               return 0;
                             },
                         .setopt =
                             [](fid* handle, int level, int name, const void* value, std::size_t length) {
                               if (!is_least_room(level, name)) return -FI_ENOPROTOOPT;
                               if (length != sizeof(std::size_t)) return -FI_EINVAL;
                               const Domain::Lock lock(port_at(handle).domain);
                               port_at(handle).receives.least_room = *static_cast<const std::size_t*>(value);
                               return 0;
                             },
                         .tx_ctx = unsupported,
                         .rx_ctx = unsupported,
                         .rx_size_left = unsupported,
                         .tx_size_left = unsupported};

int get_name(fid* handle, void* name, std::size_t* length) noexcept {
  const std::size_t room = std::exchange(*length, sizeof(Name));
  port_at(handle).remotes.own_name().bytes().copy(static_cast<char*>(name), name ? room : 0);
  return room < sizeof(Name) ? -FI_ETOOSMALL : 0;
}

constexpr auto no = unsupported;
fi_ops_cm naming_calls{sizeof naming_calls, no, get_name, no, no, no, no, no, no, no};
fi_ops_rma rma_calls{sizeof rma_calls, no, no, no, no, no, no, no, no, no};
fi_ops_atomic atomic_calls{sizeof atomic_calls, no, no, no, no, no, no, no, no, no, no, no, no, no};
fi_ops_collective collective_calls{sizeof collective_calls, no, no, no, no, no, no, no, no, no, no};

/// False if it has one already.
template <class Target>
bool bind_to(Target*& slot, Target& target, Port& port) {
  if (slot) return false;
  if (std::ranges::count(target.ports, &port) == 0) target.ports.push_back(&port);
  slot = &target;
  return true;
}

template <class Target, class Fid>
Target& object_at(fid& handle) noexcept {
  return static_cast<Target&>(reinterpret_cast<Fid&>(handle));
}

}  // namespace

int Port::check(const fi_info& info) noexcept {
  const char* const lack = find_lack(info);
  if (lack) log_lack(lack);
  return lack ? -FI_EINVAL : 0;
}

Port::Port(Domain& its_domain, const fi_info& info, void* user)
    : fid_ep{{FI_CLASS_EP, user, &object_calls},
             &endpoint_calls,
             &naming_calls,
             message_calls(false),
             &rma_calls,
             tagged_calls(false),
             &atomic_calls,
             &collective_calls},
      Member(its_domain),
      worker(its_domain.context) {
  sends.default_flags = info.tx_attr ? info.tx_attr->op_flags & ~FI_REMOTE_CQ_DATA : 0;
  receives.default_flags = info.rx_attr ? info.rx_attr->op_flags : 0;
  receives.is_directed = (info.caps & FI_DIRECTED_RECV) != 0;
}

Port::~Port() {
  std::erase(domain.ports, this);
  if (vector_) std::erase(vector_->ports, this);
  unbind();
}

/// What has not ended by now gets no completion.
void Port::unbind() noexcept {
  for (Direction* direction : std::array<Direction*, 2>{&sends, &receives}) {
    if (direction->queue) std::erase(std::exchange(direction->queue, nullptr)->ports, this);
    if (direction->counter) std::erase(std::exchange(direction->counter, nullptr)->ports, this);
  }
}

int Port::bind(::fid& object, std::uint64_t flags) {
  if (msg != message_calls(false)) return -FI_EOPBADSTATE;
  if (object.fclass == FI_CLASS_EQ) return 0;
  if (object.fclass == FI_CLASS_AV)
    return bind_to(vector_, object_at<AddressVector, fid_av>(object), *this) ? 0 : -FI_EINVAL;
  if (object.fclass != FI_CLASS_CQ && object.fclass != FI_CLASS_CNTR) return -FI_ENOSYS;
  for (const auto& [flag, direction] : {std::pair<std::uint64_t, Direction*>{FI_SEND, &sends}, {FI_RECV, &receives}}) {
    if ((flags & flag) == 0) continue;
    const bool is_queue = object.fclass == FI_CLASS_CQ;
    if (!(is_queue ? bind_to(direction->queue, object_at<CompletionQueue, fid_cq>(object), *this)
                   : bind_to(direction->counter, object_at<Counter, fid_cntr>(object), *this))) {
      return -FI_EINVAL;
    }
    if (is_queue) direction->is_selective = (flags & FI_SELECTIVE_COMPLETION) != 0;
  }
  return 0;
}

int Port::enable() {
  if (msg != message_calls(false)) return 0;
  if (!vector_) return -FI_ENOAV;
  if (!sends.queue && !receives.queue) return -FI_ENOCQ;
  domain.ports.push_back(this);
  remotes.vector = vector_;
  sends.default_flags = sends.flags_for(sends.default_flags);
  receives.default_flags = receives.flags_for(receives.default_flags);
  msg = message_calls(true);
  tagged = tagged_calls(true);
  return 0;
}

int Port::close_connections() {
  if (msg == message_calls(false)) return 0;
  std::optional<Status> end;
  bool holds_injects = false;
  {
    const Domain::Lock lock(domain);
    if (report_parameter()) report();
    unbind();
    holds_injects = sends.holds_injects();
    worker.shutdown(holds_injects ? Options{} : Options{.timeout = close_timeout}).then([&end](const Status& status) {
      end = status;
    });
  }
  // The peers may be other endpoints of this domain.
  domain.wait([&] { return end.has_value(); }, -1);
  if (!holds_injects || end->ok()) return 0;
  complain(std::string("injected messages may be lost: ") + end->message());
  return -errno_of(end->code());
}

void Port::report() const {
  const Counters counts = worker.counters();
  std::string line = "sent " + std::to_string(counts.messages_sent) + " messages of " +
                     std::to_string(counts.bytes_sent) + " bytes, and received " +
                     std::to_string(counts.messages_received) + " of " + std::to_string(counts.bytes_received);
  for (const auto& [path, peers] : remotes.paths()) line += "; " + std::to_string(peers) + " connected over " + path;
  complain(line);
}

}  // namespace heddle::fabric
