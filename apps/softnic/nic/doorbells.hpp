#pragma once

#include "nic/nic.hpp"

namespace softnic {

/// A send doorbell was rung while the QP's record held `record`.
void ring_send_queue(Nic& nic, Qp& qp, uint16_t record);

/// Looks at the UAR pages of a context whose stores are not trapped. True if a doorbell was rung.
bool poll_doorbells(Nic& nic, Context& context);

}  // namespace softnic
