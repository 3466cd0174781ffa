#pragma once

#include "nic/nic.hpp"

namespace softnic {

/// Gives each busy QP a turn: runs, retries or flushes its WQEs. Returns when the next turn is due.
Time run_queue_pairs(Nic& nic);

/// Reports a violation on a send queue and fails its QP.
void break_send_queue(Nic& nic, Qp& qp, std::string_view what);

}  // namespace softnic
