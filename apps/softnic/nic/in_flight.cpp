#include "nic/in_flight.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "nic/faults.hpp"
#include "nic/responder.hpp"

namespace softnic {
namespace {

constexpr uint32_t max_requests_in_flight = 32;

bool is_delayed(const Packet& packet) {
  return either_suffers(*packet.origin.device, *packet.target, Fault::Kind::delay_packets);
}

void answer_late(Nic& nic, const Packet& packet, const Answer& answer) {
  Qp* requester = nic.qps.find(packet.origin.qp - first_qp_number);
  if (!requester || requester->state != IBV_QPS_RTS || &requester->device() != packet.origin.device) return;
  if (!requester->is_connected_to(*packet.target, packet.target_qp)) return;
  requester->sends.answers[packet.psn] = answer;
  requester->sends.stall = {};
  requester->owner->device->busy_qps.insert(requester->handle);
}

void arrive(Nic& nic, Packet& packet) {
  const Origin& origin = packet.origin;
  Qp* peer = find_listener(nic, *origin.device, IBV_QPT_RC, packet.target_qp, packet.target->attributes.port.lid);
  if (!peer || peer->settings.rq_psn != packet.psn) return;
  Payload payload{nic, packet.wqe, packet.data, Payload::Landing::whole};
  payload.make_room(packet.wqe.size);
  Responder responder{nic, origin, packet.wqe, payload};
  Answer answer{responder.admit(*peer)};
  if (answer.status == Status::not_ready) return;
  if (answer.status == Status::ok) answer.status = responder.carry_out(*peer);
  if (peer->owner->memory.gone() || !peer->is_connected_to(*origin.device, origin.qp)) return;
  if (packet.wqe.is_atomic()) std::memcpy(&answer.old_value, payload.data().data(), sizeof answer.old_value);
  if (either_suffers(*origin.device, *packet.target, Fault::Kind::lose_acks)) {
    peer->unacknowledged[packet.psn] = answer;
  } else {
    answer_late(nic, packet, answer);
  }
}

/// Empty if the next WQE must wait until it is the oldest. So does a read, which changes nothing, and whatever fails.
std::optional<Packet> next_packet(Nic& nic, Qp& qp, Device& target) try {
  auto& flight = qp.sends.stall.flight;
  const auto index = static_cast<uint16_t>(qp.sends.next + flight.blocks);
  const auto raw = fetch_wqe(qp, index, qp.sends.rung - index);
  if (!raw) return std::nullopt;
  Packet packet{Origin::of(qp),      &target, qp.settings.dest_qp_num, (qp.settings.sq_psn + flight.packets) & mask24,
                parse_wqe(qp, *raw), {}};
  SendWqe& wqe = packet.wqe;
  if (!(wqe.is_send() || wqe.is_write() || wqe.is_atomic()) || wqe.size > qp.attributes().port.max_message)
    return std::nullopt;
  if (!find_obstacle(qp.device(), target, std::min<uint64_t>(wqe.size, qp.mtu())).empty()) return std::nullopt;
  if (Payload payload{nic, wqe, packet.data, Payload::Landing::whole};
      !wqe.is_atomic() && !(payload.keys_valid(qp) && payload.gather(qp))) {
    return std::nullopt;
  }
  wqe.segments.clear();
  flight.blocks += raw->blocks;
  flight.packets += packets_for(wqe.size, qp.mtu());
  // Every QP may have one atomic outstanding, and some no more.
  flight.is_full = ++flight.requests == max_requests_in_flight || wqe.is_atomic();
  return packet;
} catch (const Malformed&) {
  return std::nullopt;
}

}  // namespace

void send_ahead(Nic& nic, Qp& qp) {
  Device* target = nic.device_at(qp.settings.ah_attr.dlid);
  if (!target) return;
  const bool delays = either_suffers(qp.device(), *target, Fault::Kind::delay_packets);
  if (!delays && !either_suffers(qp.device(), *target, Fault::Kind::lose_acks)) return;
  auto& flight = qp.sends.stall.flight;
  while (qp.state == IBV_QPS_RTS && !flight.is_full &&
         static_cast<uint16_t>(qp.sends.next + flight.blocks) != qp.sends.rung) {
    std::optional<Packet> packet = next_packet(nic, qp, *target);
    if (!packet) {
      flight.is_full = true;
    } else if (delays) {
      nic.delayed.push_back(std::move(*packet));
    } else {
      arrive(nic, *packet);
    }
  }
}

void release_delayed(Nic& nic) {
  for (Packet& packet : std::exchange(nic.delayed, {})) {
    if (is_delayed(packet)) {
      nic.delayed.push_back(std::move(packet));
    } else {
      arrive(nic, packet);
    }
  }
}

}  // namespace softnic
