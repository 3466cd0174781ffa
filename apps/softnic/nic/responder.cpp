#include "nic/responder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "nic/completions.hpp"
#include "nic/faults.hpp"
#include "nic/receives.hpp"

namespace softnic {

Qp* find_listener(const Nic& nic, const Device& sender, ibv_qp_type type, uint32_t number, uint16_t lid) {
  Qp* qp = nic.qps.find(number - first_qp_number);
  if (!qp || qp->type != type || lid != qp->attributes().port.lid) return nullptr;
  return qp->is_ready() && find_obstacle(sender, qp->device()).empty() ? qp : nullptr;
}

Status Responder::refuse(Qp& peer, Status status, std::optional<ibv_event_type> event) {
  fail_qp(nic_, peer, event);
  return status;
}

Status Responder::refuse_unmapped(Qp& peer) {
  if (!peer.owner->memory.gone()) {
    nic_.report.note(peer.owner->process, fmt::format("the memory behind key {:#x} is not mapped", wqe_.remote_key));
  }
  return refuse(peer, Status::remote_operation, IBV_EVENT_QP_FATAL);
}

/// A message that fits one packet passes whatever the two MTUs are, as on hardware.
bool Responder::packets_fit(const Qp& peer) {
  const uint32_t ours = origin_.mtu;
  const uint32_t theirs = peer.mtu();
  if (ours == theirs || wqe_.size <= std::min(ours, theirs)) return true;
  nic_.report.note(origin_.process, fmt::format("path MTU mismatch: QP {:#x} has {}, and its peer {:#x} has {}",
                                                origin_.qp, ours, peer.number(), theirs));
  return false;
}

bool Responder::can_serve(const DeviceAttributes& device) const {
  return wqe_.size <= device.port.max_message && !(wqe_.is_atomic() && device.atomics == IBV_ATOMIC_NONE);
}

Status Responder::admit(Qp& peer) {
  if (!packets_fit(peer)) return refuse(peer, Status::remote_invalid_request, IBV_EVENT_QP_REQ_ERR);
  if (!can_serve(peer.attributes())) return refuse(peer, Status::remote_invalid_request, IBV_EVENT_QP_REQ_ERR);
  return needs_receive() && !has_receive(nic_, peer) ? Status::not_ready : Status::ok;
}

Status Responder::carry_out(Qp& peer) {
  const Status status = execute(peer);
  if (status != Status::ok) return status;
  peer.settings.rq_psn = (peer.settings.rq_psn + packets_for(wqe_.size, origin_.mtu)) & mask24;
  if (!wqe_.has_result()) count_traffic(*origin_.device, *peer.owner->device, wqe_.size);
  return status;
}

bool Responder::needs_receive() const { return wqe_.is_send() || wqe_.opcode == MLX5_OPCODE_RDMA_WRITE_IMM; }

Status Responder::execute(Qp& peer) {
  if (wqe_.is_send()) return receive(peer);

  if (wqe_.is_atomic() && wqe_.remote_address % sizeof(uint64_t) != 0) {
    return refuse(peer, Status::remote_invalid_request, IBV_EVENT_QP_REQ_ERR);
  }
  const auto target = permitted_target(peer);
  if (!target) return refuse(peer, Status::remote_access, IBV_EVENT_QP_ACCESS_ERR);
  if (!access(peer.owner->memory, *target)) return refuse_unmapped(peer);
  if (payload_.front_missing()) return Status::half_landed;
  return needs_receive() ? receive(peer) : Status::ok;
}

std::optional<Place> Responder::permitted_target(const Qp& peer) const {
  uint32_t right = IBV_ACCESS_REMOTE_WRITE;
  if (wqe_.has_result()) right = wqe_.is_atomic() ? IBV_ACCESS_REMOTE_ATOMIC : IBV_ACCESS_REMOTE_READ;
  if (!(peer.settings.qp_access_flags & right)) return std::nullopt;
  if (wqe_.has_result() && peer.settings.max_dest_rd_atomic == 0) return std::nullopt;
  if (wqe_.size == 0) return Place{};  // An empty access checks no key.
  return translate(nic_, {peer, *peer.pd, right, paged_operation(wqe_)}, wqe_.remote_key, wqe_.remote_address,
                   wqe_.size);
}

bool Responder::access(Memory& memory, const Place& place) {
  if (wqe_.is_write()) return payload_.land(memory, place, payload_.data());
  payload_.make_room(wqe_.size);
  if (!place.read(memory, payload_.data())) return false;
  if (!wqe_.is_atomic()) return true;
  // Atomic against the NIC's other operations only, as IBV_ATOMIC_HCA says.
  uint64_t old = 0;
  std::memcpy(&old, payload_.data().data(), sizeof old);
  if (wqe_.opcode == MLX5_OPCODE_ATOMIC_FA) return place.write(memory, bytes_of(old + wqe_.swap_or_add));
  return old != wqe_.compare || place.write(memory, bytes_of(wqe_.swap_or_add));
}

Status Responder::receive(Qp& peer) {
  const ReceiveWqe posted = take_receive(nic_, peer);
  Completion completion{.opcode = MLX5_CQE_RESP_WR_IMM,
                        .index = posted.index,
                        .size = static_cast<uint32_t>(payload_.data().size()),
                        .immediate = wqe_.immediate,
                        .source_qp = origin_.qp,
                        .source_lid = origin_.device->attributes.port.lid,
                        .solicited = wqe_.solicited};
  if (wqe_.is_send()) {
    completion.opcode = wqe_.opcode == MLX5_OPCODE_SEND ? MLX5_CQE_RESP_SEND : MLX5_CQE_RESP_SEND_IMM;
    const Use use{peer, peer.receive_pd(), IBV_ACCESS_LOCAL_WRITE,
                  peer.srq ? IBV_ODP_SUPPORT_SRQ_RECV : IBV_ODP_SUPPORT_RECV};
    completion.status = payload_.scatter(use, posted.segments, peer.scatter_receives, *peer.receive_cq, completion);
  }
  complete_later(nic_, peer, completion);
  if (completion.status == Status::ok) return Status::ok;
  // The CQE tells the responder, so there is no event.
  const bool too_long = completion.status == Status::local_length;
  if (too_long && peer.type == IBV_QPT_RAW_PACKET && peer.attributes().survives_overrun) return Status::ok;
  return refuse(peer, too_long ? Status::remote_invalid_request : Status::remote_operation, std::nullopt);
}

}  // namespace softnic
