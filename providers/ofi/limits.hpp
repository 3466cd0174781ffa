// What a transport can do, and how much of it, on one device with the user's settings.
#pragma once

#include "domain.hpp"

namespace heddle::ofi {

struct Limits {
  size_t max_message;
  size_t receive_slots;
  size_t completion_queue_size;
  size_t shared_receives = 0;    // 0 where each connection has its own receive queue
  size_t send_slots = SIZE_MAX;  // over all connections
  size_t send_slots_per_connection;
  uint64_t capabilities = 0;  // HEDDLE_CAP_*
  uint64_t write_flags;       // for fi_writemsg
  bool packs_sends;
};

Limits limits_of(const Domain& domain, const Settings& settings);

}  // namespace heddle::ofi
