#include "nic/transport.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "nic/faults.hpp"
#include "nic/receives.hpp"
#include "nic/responder.hpp"
#include "nic/steering.hpp"
#include "nic/windows.hpp"

namespace softnic {
namespace {

constexpr size_t grh_size = 40;

Qp* find_peer(const Nic& nic, const Qp& qp) {
  return find_listener(nic, qp.device(), qp.type, qp.settings.dest_qp_num, qp.settings.ah_attr.dlid);
}

const char* why_no_answer(const Device& from, const Device& to) {
  if (either_suffers(from, to, Fault::Kind::delay_packets)) return "packets are delayed";
  return either_suffers(from, to, Fault::Kind::lose_acks) ? "acknowledgements are lost" : nullptr;
}

class Transfer {
 public:
  Transfer(Nic& nic, Qp& qp, const SendWqe& wqe, Completion& completion)
      : nic_(nic),
        qp_(qp),
        wqe_(wqe),
        completion_(completion),
        payload_(nic, wqe, nic.wire, qp.sends.stall.half_landed ? Payload::Landing::front : Payload::Landing::back),
        responder_(nic, Origin::of(qp), wqe, payload_) {}

  Status datagram() {
    if (wqe_.size > mtu_bytes(qp_.attributes().port.mtu)) return Status::local_length;
    if (!payload_.gather(qp_, grh_size)) return Status::local_protection;
    Qp* peer = find_listener(nic_, qp_.device(), qp_.type, wqe_.datagram.qp, wqe_.datagram.lid);
    // A Q_Key with its top bit set stands for the QP's own.
    const uint32_t qkey = wqe_.datagram.qkey >> 31 ? qp_.settings.qkey : wqe_.datagram.qkey;
    const bool fits = peer && wqe_.size <= mtu_bytes(peer->attributes().port.mtu);
    if (fits && peer->settings.qkey == qkey && has_receive(nic_, *peer)) deliver(*peer);
    return Status::ok;  // The sender cannot tell delivered from dropped.
  }

  Status frame() {
    if (wqe_.size < ethernet_header_size || wqe_.size > qp_.attributes().port.max_frame()) return Status::local_length;
    if (!payload_.gather(qp_)) return Status::local_protection;
    payload_.make_room(std::max(wqe_.size, shortest_frame));
    std::ranges::fill(payload_.data().subspan(wqe_.size), std::byte{});
    for (Qp* peer : find_recipients(nic_, qp_.device(), payload_.data())) {
      if (peer->state == IBV_QPS_ERR) continue;  // An earlier copy has failed it.
      if (has_receive(nic_, *peer)) {
        deliver(*peer);
      } else {
        ++peer->owner->device->out_of_buffer;
        nic_.on_out_of_buffer(peer->device());
      }
    }
    return Status::ok;
  }

  Status reliable() {
    const uint32_t psn = qp_.settings.sq_psn;
    if (const auto late = qp_.sends.answers.extract(psn)) return take_answer(late.mapped());
    if (wqe_.size > qp_.attributes().port.max_message) return Status::local_length;
    if (!wqe_.has_result() && !payload_.keys_valid(qp_)) return Status::local_protection;
    Qp* peer = find_peer(nic_, qp_);
    if (!peer || why_no_answer(qp_.device(), peer->device())) return Status::unanswered;
    if (!find_obstacle(qp_.device(), peer->device(), std::min<uint64_t>(wqe_.size, qp_.mtu())).empty())
      return Status::unanswered;
    // RC packets name no source QP: only the PSN keeps a stale sender out of a reused QP number.
    // The answer goes to whichever QP the responder is connected to.
    const bool is_answered = peer->is_connected_to(qp_.device(), qp_.number());
    if (is_answered) {
      if (const auto repeated = peer->unacknowledged.extract(psn)) return take_answer(repeated.mapped());
    }
    if (peer->settings.rq_psn != psn) return Status::unanswered;

    const Status status = request(*peer);
    if (peer->owner->memory.gone() || !is_answered) return Status::unanswered;
    if (status != Status::ok) return status;
    const Status result = finish();
    if (result == Status::half_landed) peer->settings.rq_psn = psn;  // It will be asked again.
    if (result == Status::ok && wqe_.has_result()) count_traffic(*peer->owner->device, *qp_.owner->device, wqe_.size);
    return result;
  }

 private:
  void deliver(Qp& peer) {
    count_traffic(*qp_.owner->device, *peer.owner->device, wqe_.size);
    responder_.receive(peer);
  }

  Status request(Qp& peer) {
    if (const Status status = responder_.admit(peer); status != Status::ok) return status;
    if (!wqe_.has_result() && !payload_.gather(qp_)) return Status::local_protection;
    return responder_.carry_out(peer);
  }

  /// For a request that was carried out earlier.
  Status take_answer(const Answer& answer) {
    if (answer.status != Status::ok) return answer.status;
    payload_.make_room(sizeof answer.old_value);
    std::ranges::copy(bytes_of(answer.old_value), payload_.data().begin());
    return finish();
  }

  Status finish() {
    const Status result = wqe_.has_result() ? take_result() : Status::ok;
    if (result != Status::half_landed)
      qp_.settings.sq_psn = (qp_.settings.sq_psn + packets_for(wqe_.size, qp_.mtu())) & mask24;
    return result;
  }

  Status take_result() {
    const Use use{qp_, *qp_.pd, IBV_ACCESS_LOCAL_WRITE, paged_operation(wqe_)};
    const Status status =
        payload_.scatter(use, wqe_.segments, qp_.scatter_results && wqe_.signalled, *qp_.send_cq, completion_);
    return status == Status::ok && payload_.front_missing() ? Status::half_landed : status;
  }

  Nic& nic_;
  Qp& qp_;
  const SendWqe& wqe_;
  Completion& completion_;
  Payload payload_;  ///< What is sent, or what comes back.
  Responder responder_;
};

}  // namespace

Status transmit(Nic& nic, Qp& qp, const SendWqe& wqe, Completion& completion) {
  if (wqe.opcode == MLX5_OPCODE_NOP) return Status::ok;
  if (wqe.opcode == MLX5_OPCODE_UMR) return change_window(nic, qp, wqe.umr);
  Transfer transfer{nic, qp, wqe, completion};
  if (qp.type == IBV_QPT_RAW_PACKET) return transfer.frame();
  return qp.type == IBV_QPT_UD ? transfer.datagram() : transfer.reliable();
}

std::string explain_silence(Nic& nic, const Qp& qp) {
  const auto& settings = qp.settings;
  const Device* target = nic.device_at(settings.ah_attr.dlid);
  if (!target) {
    return fmt::format("QP {:#x} sends to LID {}, which no port has", qp.number(), settings.ah_attr.dlid);
  }
  if (auto obstacle = find_obstacle(qp.device(), *target, qp.mtu()); !obstacle.empty()) return obstacle;
  if (const char* reason = why_no_answer(qp.device(), *target)) return fmt::format("injected fault: {}", reason);
  const Qp* peer = find_peer(nic, qp);
  if (!peer || peer->settings.dest_qp_num != qp.number() || peer->settings.rq_psn == settings.sq_psn) return {};
  return fmt::format("PSN mismatch: QP {:#x} sends {:#x}, and its peer {:#x} expects {:#x}", qp.number(),
                     settings.sq_psn, peer->number(), peer->settings.rq_psn);
}

}  // namespace softnic
