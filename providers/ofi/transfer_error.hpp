// Puts the failure of a send, receive, write or read into words.
#pragma once

#include <array>

#include "connection.hpp"
#include "domain.hpp"
#include "variants.hpp"

namespace heddle::ofi {

inline bool means_peer_lost(int code) noexcept {
  return code == FI_ECANCELED || code == FI_ENOTCONN || code == FI_ECONNRESET || code == FI_ECONNABORTED ||
         code == FI_ECONNREFUSED || code == FI_ESHUTDOWN || code == FI_ETIMEDOUT || code == FI_EHOSTUNREACH ||
         code == FI_ENOENT || code == FI_EIO || code == EPIPE;
}

// `queue` is where the entry came from. A post that fails at once has none, and no prov_errno.
inline heddle_error transfer_error(const Domain& domain, Role role, const fi_cq_err_entry& entry,
                                   fid_cq* queue) noexcept {
  // The socket providers fill prov_errno with whatever errno held.
  const bool has_detail = (domain.offer().flags & HEDDLE_DEVICE_RDMA) != 0 && entry.prov_errno != 0;
  std::array<char, 256> text{};
  const char* detail =
      has_detail ? fi_cq_strerror(queue, entry.prov_errno, entry.err_data, text.data(), text.size()) : nullptr;
  const bool is_one_sided = role == Role::write || role == Role::read;
  heddle_cause cause = cause_of(entry.err);
  const char* advice = "";
  if (entry.err == FI_ENOMEM) {
    advice = ". Free some memory, or raise ulimit -v";
  } else if (is_one_sided && is_access_error(domain.offer().variant, entry.err, entry.prov_errno)) {
    cause = HEDDLE_CAUSE_ACCESS;
    advice = ". The peer refused the key, range or right; its region may be gone";
  } else if (means_peer_lost(entry.err)) {
    cause = HEDDLE_CAUSE_PEER_LOST;
    advice = is_one_sided && detail == nullptr ? ". The peer has gone, or hung up because it refused a key or range"
                                               : ". The peer has gone";
  }
  const char* name = is_one_sided            ? (role == Role::write ? "write" : "read")
                     : role == Role::receive ? "receive"
                                             : "send";
  return make_error(cause, "a {} failed for {}: {}{}{}{}", name, domain.label(), fi_strerror(entry.err),
                    detail != nullptr ? ", " : "", detail != nullptr ? detail : "", advice);
}

}  // namespace heddle::ofi
