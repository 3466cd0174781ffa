#include "limits.hpp"

#include <algorithm>

#include "variants.hpp"

namespace heddle::ofi {
namespace {

void adjust_for_msg(Limits& limits, const Domain& domain) noexcept {
  const fi_info& info = domain.info();
  if (is_stream(domain.offer())) {
    limits.completion_queue_size = 1024;  // tcp's grows as needed
    limits.shared_receives = 65536;
    limits.capabilities |= HEDDLE_CAP_MAY_STALL;
  } else {
    // A card's completion queue breaks when it overflows, so a quarter is kept for work, and the rest for receives.
    limits.completion_queue_size = 16384;
    limits.send_slots = limits.completion_queue_size / 4;
  }
  if ((info.tx_attr->msg_order & info.rx_attr->msg_order & FI_ORDER_SAW) != 0) {
    limits.capabilities |= HEDDLE_CAP_SEND_AFTER_WRITE;
  } else {
    limits.write_flags |= FI_DELIVERY_COMPLETE;
  }
  if (is_stream(domain.offer()) || domain.is("verbs")) limits.capabilities |= HEDDLE_CAP_ABORT;
  // Judged by the protocol, since tcp claims FI_PROGRESS_AUTO too, and yet serves nothing unless it is polled.
  if (info.ep_attr->protocol != FI_PROTO_RDMA_CM_IB_RC && info.ep_attr->protocol != FI_PROTO_IWARP) return;
  limits.capabilities |= HEDDLE_CAP_SENDER_FREE | HEDDLE_CAP_TARGET_FREE;
  if ((limits.capabilities & HEDDLE_CAP_ONE_SIDED) != 0) limits.capabilities |= HEDDLE_CAP_REVOKE;
}

void adjust_for_rdm(Limits& limits, const fi_info& info) noexcept {
  limits.completion_queue_size = 8192;  // half for work, half for receives
  limits.shared_receives = std::min(info.rx_attr->size, limits.completion_queue_size / 2);
  limits.send_slots = std::min(info.tx_attr->size, limits.completion_queue_size / 2);
  limits.send_slots_per_connection = std::clamp<size_t>(limits.send_slots / 8, 1, limits.send_slots_per_connection);
  // Even where FI_ORDER_SAW is granted: a link that is reset can lose a write, and deliver the message after it.
  limits.write_flags |= FI_DELIVERY_COMPLETE;
}

}  // namespace

Limits limits_of(const Domain& domain, const Settings& settings) {
  const fi_info& info = domain.info();
  const bool stream = is_stream(domain.offer());
  const bool is_software = !domain.has_mode(FI_MR_LOCAL) && (domain.offer().flags & HEDDLE_DEVICE_RDMA) == 0;
  // Over sockets a round trip costs as much as copying 256 KiB, and a slot costs no memory.
  const size_t message_size = settings.message_size.value_or(sizeof(heddle_header) + (stream ? 262144 : 16384));
  Limits limits{.max_message = std::min(message_size, info.ep_attr->max_msg_size - sizeof(Envelope)),
                .receive_slots = std::min(settings.receive_slots.value_or(stream ? 128 : 32), info.rx_attr->size),
                .send_slots_per_connection = std::min<size_t>(info.tx_attr->size, 256),
                .write_flags = FI_COMPLETION | (info.tx_attr->op_flags & FI_TRANSMIT_COMPLETE),
                .packs_sends = is_software};
  if (domain.is("efa")) limits.max_message = std::min(limits.max_message, efa::largest_message);
  if (domain.has_exact_keys()) limits.capabilities |= HEDDLE_CAP_ONE_SIDED;
  if (domain.wants_local_registration()) limits.capabilities |= HEDDLE_CAP_REGISTER_LOCAL;
  if (is_software) limits.capabilities |= HEDDLE_CAP_CHEAP_REGISTRATION;
  if (is_software && stream && info.tx_attr->iov_limit >= 2) limits.capabilities |= HEDDLE_CAP_TAIL;
  if (domain.offer().address) limits.capabilities |= HEDDLE_CAP_ADDRESS_BOUND;
  info.ep_attr->type == FI_EP_MSG ? adjust_for_msg(limits, domain) : adjust_for_rdm(limits, info);
  return limits;
}

}  // namespace heddle::ofi
