// Error completions, and what they mean.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "failure.hpp"

namespace heddle::verbs {

/// An error completion, from either data path.
struct Fault {
  std::uint32_t queue_pair = 0;
  bool send = false;        ///< It is from the send queue.
  std::uint16_t index = 0;  ///< Of the WQE, in the send queue.
  ibv_wc_status status = IBV_WC_GENERAL_ERR;
  std::uint32_t vendor_syndrome = 0;
};

struct Meaning {
  heddle_cause cause;
  const char* text;
};

// Why a responder stops.
inline constexpr Meaning trespass{HEDDLE_CAUSE_TRESPASS, "the peer used a key, range or right that it was not given"};
inline constexpr Meaning invalid_request{HEDDLE_CAUSE_NONSENSE,
                                         "the peer made a request that the device found invalid"};

/// The status in words and numbers, and its usual cause.
Failure explain(const Fault& fault);

}  // namespace heddle::verbs
