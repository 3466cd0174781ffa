// Which raw packet QPs get a frame. The Ethernet is a hub: each port hears all that the others send.
#pragma once

#include <vector>

#include "nic/nic.hpp"

namespace softnic {

/// Those that are ready to receive, each as often as it gets a copy.
std::vector<Qp*> find_recipients(const Nic& nic, const Device& sender, Bytes frame);

}  // namespace softnic
