// One device of the fabric, and the faults that its description plans for it.
#pragma once

#include <set>
#include <vector>

#include "nic/attributes.hpp"
#include "nic/context.hpp"

namespace softnic {

enum class Resource { pd, cq, srq, qp, mr, mw, flow };

struct Fault {
  enum class Kind { refuse, lose_packets, port_down, fatal, renumber, hold_receive };

  Kind kind = Kind::refuse;
  uint64_t after_wqes = 0;
  bool spares_loopback = false;
  uint32_t longer_than = 0;  ///< If not 0, only packets with more bytes of payload are lost.

  Resource resource = Resource::pd;
  int error = 0;
  uint64_t nth = 0;        ///< 0: every creation.
  uint64_t creations = 0;  ///< Asked for since the fault began.

  DeviceAttributes::Port renumbered;  ///< Only its LID, GIDs and partition key count.
};

struct Device {
  DeviceAttributes attributes;
  std::vector<Fault> faults;
  uint64_t wqes_done = 0;       ///< Send WQEs that succeeded, in all processes.
  uint32_t out_of_buffer = 0;   ///< Frames that found no receive, on any QP. It wraps, as a card's does.
  std::set<Context*> contexts;  ///< Those that can take events.

  bool has_begun(const Fault& fault) const { return wqes_done >= fault.after_wqes; }

  bool suffers(Fault::Kind kind) const {
    for (const Fault& fault : faults) {
      if (fault.kind == kind && has_begun(fault)) return true;
    }
    return false;
  }
  bool is_dead() const { return suffers(Fault::Kind::fatal); }
  ibv_port_state port_state() const { return suffers(Fault::Kind::port_down) ? IBV_PORT_DOWN : attributes.port.state; }
  bool port_is_down() const { return port_state() != IBV_PORT_ACTIVE; }
};

}  // namespace softnic
