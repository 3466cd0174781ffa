// Requests that leave a QP and get no answer, because acknowledgements are lost or packets are delayed. Under these
// faults alone a QP runs ahead of its oldest WQE, as a card's always does.
#pragma once

#include "nic/nic.hpp"

namespace softnic {

/// For a QP whose oldest WQE is unanswered: sends that, and those behind it, unless they are in flight already.
void send_ahead(Nic& nic, Qp& qp);

/// Lets the delayed requests arrive that no fault holds any more.
void release_delayed(Nic& nic);

}  // namespace softnic
