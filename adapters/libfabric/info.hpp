#pragma once

#include "provider.hpp"

namespace heddle::fabric {

inline constexpr std::uint64_t send_flags =
    FI_COMPLETION | FI_INJECT | FI_MORE | FI_REMOTE_CQ_DATA | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE;
inline constexpr std::uint64_t receive_flags = FI_COMPLETION | FI_MORE | FI_MULTI_RECV;

/// What the hints ask for that the provider lacks, or null.
const char* find_lack(const fi_info& hints) noexcept;

}  // namespace heddle::fabric
