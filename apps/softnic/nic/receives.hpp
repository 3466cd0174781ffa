// Receive queues. They have no doorbell: the device reads their record when a message comes.
#pragma once

#include "nic/nic.hpp"
#include "nic/wqe.hpp"

namespace softnic {

struct ReceiveWqe {
  uint16_t index;
  std::vector<Segment> segments;
};

/// Is a receive posted, on the QP or its SRQ?
bool has_receive(Nic& nic, Qp& qp);

/// Takes the receive that has_receive has seen. It must then be completed.
ReceiveWqe take_receive(Nic& nic, Qp& qp);

/// Completes the receives of a QP in the error state. An SRQ keeps its own.
void flush_receives(Nic& nic, Qp& qp);

}  // namespace softnic
