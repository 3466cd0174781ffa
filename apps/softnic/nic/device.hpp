// One device of the fabric, and its faults.
#pragma once

#include <chrono>
#include <set>
#include <vector>

#include "nic/attributes.hpp"
#include "nic/context.hpp"

namespace softnic {

enum class Resource { pd, cq, srq, qp, mr, mw, flow };

struct Fault {
  enum class Kind { refuse, lose_packets, lose_acks, delay_packets, port_down, fatal, renumber, hold_receive };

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

  std::set<uint32_t> busy_qps;                         ///< Handles of those with rung WQEs, or with receives to flush.
  uint32_t next_turn = 0;                              ///< Where among them the next round begins.
  int64_t credit = 0;                                  ///< The bytes that it may still move in this round.
  std::chrono::steady_clock::time_point port_free_at;  ///< When a slow port will have carried what it was given.

  uint64_t bytes_sent = 0;  ///< Of payload.
  uint64_t bytes_received = 0;
  bool has_new_traffic = false;  ///< Since sysfs was brought up to date.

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

inline void count_traffic(Device& from, Device& to, uint64_t bytes) {
  from.bytes_sent += bytes;
  to.bytes_received += bytes;
  from.has_new_traffic = to.has_new_traffic = true;
}

}  // namespace softnic
