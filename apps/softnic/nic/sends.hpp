#pragma once

#include "nic/nic.hpp"

namespace softnic {

/// One round, with an equal share for each device: runs, retries or flushes WQEs. Returns when the next is due.
Time run_queue_pairs(Nic& nic);

/// Reports a violation on a send queue and fails its QP.
void break_send_queue(Nic& nic, Qp& qp, std::string_view what);

}  // namespace softnic
