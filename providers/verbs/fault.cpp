#include "fault.hpp"

#include <fmt/core.h>

namespace heddle::verbs {
namespace {

Meaning meaning_of(ibv_wc_status status) noexcept {
  switch (status) {
    case IBV_WC_REM_ACCESS_ERR:
      return {HEDDLE_CAUSE_ACCESS, "the peer's device refused the key, range or right; its region may be gone"};
    case IBV_WC_RETRY_EXC_ERR:
      return {HEDDLE_CAUSE_PEER_LOST,
              "the peer does not answer; if it is alive, check the link, both GIDs and the MTU of every switch"};
    case IBV_WC_RNR_RETRY_EXC_ERR: return {HEDDLE_CAUSE_PEER_LOST, "the peer has no receive slot"};
    case IBV_WC_REM_ABORT_ERR: return {HEDDLE_CAUSE_PEER_LOST, "the peer gave up the operation"};
    case IBV_WC_REM_INV_REQ_ERR:
      return {HEDDLE_CAUSE_OTHER,
              "the request is not one that is served, or is too long for the peer's port or receive slot"};
    case IBV_WC_REM_OP_ERR:
      return {HEDDLE_CAUSE_OTHER,
              "the peer's device could not carry out the request, or its buffer is no longer mapped"};
    case IBV_WC_LOC_LEN_ERR: return {HEDDLE_CAUSE_OTHER, "the data is too long for the port"};
    case IBV_WC_LOC_PROT_ERR:
      return {HEDDLE_CAUSE_OTHER,
              "the buffer's registration is gone or does not cover it, or its pages cannot be faulted in"};
    case IBV_WC_LOC_QP_OP_ERR: return {HEDDLE_CAUSE_OTHER, "the device rejected the work request as malformed"};
    case IBV_WC_MW_BIND_ERR: return {HEDDLE_CAUSE_OTHER, "the device refused to bind or invalidate a memory window"};
    case IBV_WC_WR_FLUSH_ERR: return {HEDDLE_CAUSE_OTHER, "the queue pair had already stopped on an error"};
    default: return {HEDDLE_CAUSE_OTHER, "the kernel's log may say more"};
  }
}

/// Where a refused request has taken a receive, its completion stands in for the event.
Meaning meaning_for_responder(ibv_wc_status status) noexcept {
  switch (status) {
    case IBV_WC_LOC_ACCESS_ERR:
    case IBV_WC_REM_ACCESS_ERR: return trespass;
    case IBV_WC_REM_INV_REQ_ERR: return invalid_request;
    case IBV_WC_LOC_LEN_ERR: return {HEDDLE_CAUSE_NONSENSE, "the peer's message is too long for a receive slot"};
    default: return meaning_of(status);
  }
}

}  // namespace

Failure explain(const Fault& fault) {
  const Meaning meaning = fault.send ? meaning_of(fault.status) : meaning_for_responder(fault.status);
  return {meaning.cause, fmt::format("{} on the {} queue (status {}, vendor syndrome {:#x}): {}",
                                     ibv_wc_status_str(fault.status), fault.send ? "send" : "receive",
                                     static_cast<int>(fault.status), fault.vendor_syndrome, meaning.text)};
}

}  // namespace heddle::verbs
