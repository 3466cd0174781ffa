// CQEs and events, which reach the program some time after their cause.
#pragma once

#include "nic/nic.hpp"

namespace softnic {

void complete_later(Nic& nic, Qp& qp, const Completion& completion);

/// Puts a QP into the error state, unless it is there. Its queues are then flushed.
void fail_qp(Nic& nic, Qp& qp, std::optional<ibv_event_type> event = std::nullopt);

/// Delivers what is due, and returns when more will be.
Time deliver_notices(Nic& nic);

/// Before a QP is reset or destroyed: writes the CQEs that it owes, and drops the events.
void settle_notices(Nic& nic, Qp& qp);

void post_async_event(Nic& nic, Object& object, ibv_event_type type);

/// Tells every context of the device. `port` is 0 for an event of the whole device.
void post_device_event(Nic& nic, const Device& device, ibv_event_type type, uint8_t port);

/// An arm word is: sequence number << 28 | solicited only << 24 | consumer index.
constexpr unsigned arm_sequence_shift = 28;
void arm_cq(Nic& nic, Cq& cq, uint32_t word);

}  // namespace softnic
