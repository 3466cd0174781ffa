#pragma once

#include "nic/nic.hpp"
#include "nic/wqe.hpp"

namespace softnic {

/// Makes one attempt at a WQE, as both requester and responder. A small result may be left in `completion`.
Status transmit(Nic& nic, Qp& qp, const SendWqe& wqe, Completion& completion);

/// Why a QP's requests go unanswered, if the cause is a mistake in how it was connected; otherwise empty.
std::string explain_silence(Nic& nic, const Qp& qp);

}  // namespace softnic
