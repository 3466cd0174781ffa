#include "nic/transport.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "nic/completions.hpp"
#include "nic/faults.hpp"
#include "nic/keys.hpp"
#include "nic/receives.hpp"
#include "nic/steering.hpp"
#include "nic/windows.hpp"

namespace softnic {
namespace {

constexpr size_t grh_size = 40;

uint32_t mtu_bytes(unsigned code) { return 128U << code; }

Qp* find_listener(const Nic& nic, const Qp& sender, uint32_t number, uint16_t lid) {
  Qp* qp = nic.qps.find(number - first_qp_number);
  if (!qp || qp->type != sender.type || lid != qp->attributes().port.lid) return nullptr;
  if (!find_obstacle(sender.device(), qp->device()).empty()) return nullptr;
  return qp->state == IBV_QPS_RTR || qp->state == IBV_QPS_RTS ? qp : nullptr;
}

class Transfer {
 public:
  Transfer(Nic& nic, Qp& qp, const SendWqe& wqe, Completion& completion)
      : nic_(nic), qp_(qp), wqe_(wqe), completion_(completion) {}

  Status datagram() {
    if (wqe_.size > mtu_bytes(qp_.attributes().port.mtu)) return Status::local_length;
    if (!gather(grh_size)) return Status::local_protection;
    Qp* peer = find_listener(nic_, qp_, wqe_.datagram.qp, wqe_.datagram.lid);
    // A Q_Key with its top bit set stands for the QP's own.
    const uint32_t qkey = wqe_.datagram.qkey >> 31 ? qp_.settings.qkey : wqe_.datagram.qkey;
    const bool fits = peer && wqe_.size <= mtu_bytes(peer->attributes().port.mtu);
    if (fits && peer->settings.qkey == qkey && has_receive(nic_, *peer)) receive(*peer);
    return Status::ok;  // The sender cannot tell delivered from dropped.
  }

  Status frame() {
    if (wqe_.size < ethernet_header_size || wqe_.size > qp_.attributes().port.max_frame()) return Status::local_length;
    if (!gather()) return Status::local_protection;
    make_room(std::max(wqe_.size, shortest_frame));
    std::ranges::fill(data_.subspan(wqe_.size), std::byte{});
    for (Qp* peer : find_recipients(nic_, qp_.device(), data_)) {
      if (peer->state == IBV_QPS_ERR) continue;  // An earlier copy has failed it.
      if (has_receive(nic_, *peer)) {
        receive(*peer);
      } else {
        ++peer->owner->device->out_of_buffer;
        nic_.on_out_of_buffer(peer->device());
      }
    }
    return Status::ok;
  }

  Status reliable() {
    if (wqe_.size > qp_.attributes().port.max_message) return Status::local_length;
    if (!wqe_.has_result() && !keys_valid()) return Status::local_protection;
    Qp* peer = find_listener(nic_, qp_, qp_.settings.dest_qp_num, qp_.settings.ah_attr.dlid);
    if (!peer || peer->settings.rq_psn != qp_.settings.sq_psn) return Status::unanswered;
    const uint32_t mtu = mtu_bytes(qp_.settings.path_mtu);
    if (!find_obstacle(qp_.device(), peer->device(), std::min<uint64_t>(wqe_.size, mtu)).empty())
      return Status::unanswered;

    const Status status = respond(*peer);
    if (peer->owner->memory.gone()) return Status::unanswered;
    const auto packets = static_cast<uint32_t>(std::max<uint64_t>(1, (wqe_.size + mtu - 1) / mtu));
    if (status == Status::ok) peer->settings.rq_psn = (peer->settings.rq_psn + packets) & mask24;
    // RC packets name no source QP: only the PSN keeps a stale sender out of a reused QP number.
    // The answer goes to whichever QP the responder is connected to.
    if (peer->settings.dest_qp_num != qp_.number() || peer->settings.ah_attr.dlid != qp_.attributes().port.lid) {
      return Status::unanswered;
    }
    if (status != Status::ok) return status;
    const Status result = wqe_.has_result() ? take_result() : Status::ok;
    if (result == Status::half_landed) peer->settings.rq_psn = qp_.settings.sq_psn;  // It will be asked again.
    qp_.settings.sq_psn = peer->settings.rq_psn;
    return result;
  }

 private:
  void make_room(size_t size) {
    if (nic_.wire.size() < size) nic_.wire.resize(size);
    data_ = MutableBytes{nic_.wire}.first(size);
  }

  std::optional<Place> source_of(const Segment& segment) const {
    return translate(nic_, {qp_, *qp_.pd, 0, paged_operation(wqe_)}, segment.key, segment.address, segment.size);
  }

  bool keys_valid() const {
    return std::ranges::all_of(wqe_.segments, [&](const Segment& s) { return !s.inline_data.empty() || source_of(s); });
  }

  bool gather(size_t headroom = 0) {
    make_room(headroom + wqe_.size);
    std::fill_n(data_.begin(), headroom, std::byte{});
    MutableBytes rest = data_.subspan(headroom);
    for (const Segment& segment : wqe_.segments) {
      if (!segment.inline_data.empty()) {
        std::ranges::copy(segment.inline_data, rest.begin());
      } else if (const auto from = source_of(segment);
                 !from || !qp_.owner->memory.read(from->address, rest.first(segment.size))) {
        return false;
      }
      rest = rest.subspan(segment.size);
    }
    return true;
  }

  /// A WRITE or READ reaches a relaxed region in two attempts, the back half first. Its WQE holds up the queue
  /// meanwhile, and the second attempt checks the keys and both QPs afresh.
  bool land(Memory& memory, const Place& place, Bytes data) {
    if (wqe_.is_send() || wqe_.is_atomic()) return memory.write(place.address, data);
    const size_t front = data.size() / 2;
    if (!place.relaxed || front == 0) return memory.write_in_order(place.address, data);
    if (qp_.sends.stall.half_landed) return memory.write(place.address, data.first(front));
    front_missing_ = true;
    return memory.write(place.address + front, data.subspan(front));
  }

  Status take_result() {
    const Use use{qp_, *qp_.pd, IBV_ACCESS_LOCAL_WRITE, paged_operation(wqe_)};
    const Status status = scatter(use, wqe_.segments, qp_.scatter_results && wqe_.signalled, *qp_.send_cq, completion_);
    return status == Status::ok && front_missing_ ? Status::half_landed : status;
  }

  /// Puts the data into the buffers or, if it may and fits, into the CQE instead.
  Status scatter(const Use& use, std::span<const Segment> list, bool may_use_cqe, const Cq& cq,
                 Completion& completion) {
    const Qp& to = use.qp;
    const bool in_cqe = may_use_cqe && !data_.empty() && data_.size() <= cq.entry_size / 2;
    Bytes rest = data_;
    for (const Segment& segment : list) {
      if (rest.empty()) break;
      if (segment.size == 0) {
        nic_.report.violation(to.owner->process,
                              fmt::format("QP {:#x} receive {} has a zero-length data segment, which "
                                          "means 2 GiB",
                                          to.number(), completion.index));
        return Status::local_protection;
      }
      const Bytes piece = rest.first(std::min<size_t>(rest.size(), segment.size));
      const auto place = translate(nic_, use, segment.key, segment.address, piece.size());
      if (!place || (!in_cqe && !land(to.owner->memory, *place, piece))) return Status::local_protection;
      rest = rest.subspan(piece.size());
    }
    if (!rest.empty()) return Status::local_length;
    completion.scattered = in_cqe;
    if (in_cqe) std::ranges::copy(data_, completion.payload.begin());
    return Status::ok;
  }

  Status refuse(Qp& peer, Status status, std::optional<ibv_event_type> event) {
    fail_qp(nic_, peer, event);
    return status;
  }

  Status refuse_unmapped(Qp& peer) {
    if (!peer.owner->memory.gone()) {
      nic_.report.note(peer.owner->process, fmt::format("the memory behind key {:#x} is not mapped", wqe_.remote_key));
    }
    return refuse(peer, Status::remote_operation, IBV_EVENT_QP_FATAL);
  }

  /// A message that fits one packet passes whatever the two MTUs are, as on hardware.
  bool packets_fit(const Qp& peer) {
    const uint32_t ours = mtu_bytes(qp_.settings.path_mtu);
    const uint32_t theirs = mtu_bytes(peer.settings.path_mtu);
    if (ours == theirs || wqe_.size <= std::min(ours, theirs)) return true;
    nic_.report.note(qp_.owner->process, fmt::format("path MTU mismatch: QP {:#x} has {}, and its peer {:#x} has {}",
                                                     qp_.number(), ours, peer.number(), theirs));
    return false;
  }

  bool can_serve(const DeviceAttributes& device) const {
    return wqe_.size <= device.port.max_message && !(wqe_.is_atomic() && device.atomics == IBV_ATOMIC_NONE);
  }

  Status respond(Qp& peer) {
    if (!packets_fit(peer)) return refuse(peer, Status::remote_invalid_request, IBV_EVENT_QP_REQ_ERR);
    if (!can_serve(peer.attributes())) return refuse(peer, Status::remote_invalid_request, IBV_EVENT_QP_REQ_ERR);
    const bool needs_receive = wqe_.is_send() || wqe_.opcode == MLX5_OPCODE_RDMA_WRITE_IMM;
    if (needs_receive && !has_receive(nic_, peer)) return Status::not_ready;
    if (!wqe_.has_result() && !gather()) return Status::local_protection;
    if (wqe_.is_send()) return receive(peer);

    if (wqe_.is_atomic() && wqe_.remote_address % sizeof(uint64_t) != 0) {
      return refuse(peer, Status::remote_invalid_request, IBV_EVENT_QP_REQ_ERR);
    }
    const auto target = permitted_target(peer);
    if (!target) return refuse(peer, Status::remote_access, IBV_EVENT_QP_ACCESS_ERR);
    if (!access(peer.owner->memory, *target)) return refuse_unmapped(peer);
    if (front_missing_) return Status::half_landed;
    return needs_receive ? receive(peer) : Status::ok;
  }

  std::optional<Place> permitted_target(const Qp& peer) const {
    uint32_t right = IBV_ACCESS_REMOTE_WRITE;
    if (wqe_.has_result()) right = wqe_.is_atomic() ? IBV_ACCESS_REMOTE_ATOMIC : IBV_ACCESS_REMOTE_READ;
    if (!(peer.settings.qp_access_flags & right)) return std::nullopt;
    if (wqe_.has_result() && peer.settings.max_dest_rd_atomic == 0) return std::nullopt;
    if (wqe_.size == 0) return Place{};  // An empty access checks no key.
    return translate(nic_, {peer, *peer.pd, right, paged_operation(wqe_)}, wqe_.remote_key, wqe_.remote_address,
                     wqe_.size);
  }

  bool access(Memory& memory, const Place& place) {
    if (wqe_.is_write()) return land(memory, place, data_);
    const uint64_t target = place.address;
    make_room(wqe_.size);
    if (!memory.read(target, data_)) return false;
    if (!wqe_.is_atomic()) return true;
    // Atomic against the NIC's other operations only, as IBV_ATOMIC_HCA says.
    uint64_t old = 0;
    std::memcpy(&old, data_.data(), sizeof old);
    if (wqe_.opcode == MLX5_OPCODE_ATOMIC_FA) return memory.write(target, bytes_of(old + wqe_.swap_or_add));
    return old != wqe_.compare || memory.write(target, bytes_of(wqe_.swap_or_add));
  }

  Status receive(Qp& peer) {
    const ReceiveWqe posted = take_receive(nic_, peer);
    Completion completion{.opcode = MLX5_CQE_RESP_WR_IMM,
                          .index = posted.index,
                          .size = static_cast<uint32_t>(data_.size()),
                          .immediate = wqe_.immediate,
                          .source_qp = qp_.number(),
                          .source_lid = qp_.attributes().port.lid,
                          .solicited = wqe_.solicited};
    if (wqe_.is_send()) {
      completion.opcode = wqe_.opcode == MLX5_OPCODE_SEND ? MLX5_CQE_RESP_SEND : MLX5_CQE_RESP_SEND_IMM;
      const Use use{peer, peer.receive_pd(), IBV_ACCESS_LOCAL_WRITE,
                    peer.srq ? IBV_ODP_SUPPORT_SRQ_RECV : IBV_ODP_SUPPORT_RECV};
      completion.status = scatter(use, posted.segments, peer.scatter_receives, *peer.receive_cq, completion);
    }
    complete_later(nic_, peer, completion);
    if (completion.status == Status::ok) return Status::ok;
    // The CQE tells the responder, so there is no event.
    const bool too_long = completion.status == Status::local_length;
    if (too_long && peer.type == IBV_QPT_RAW_PACKET && peer.attributes().survives_overrun) return Status::ok;
    return refuse(peer, too_long ? Status::remote_invalid_request : Status::remote_operation, std::nullopt);
  }

  Nic& nic_;
  Qp& qp_;
  const SendWqe& wqe_;
  Completion& completion_;
  MutableBytes data_;  ///< What is sent, or what comes back.
  bool front_missing_ = false;
};

}  // namespace

Status transmit(Nic& nic, Qp& qp, const SendWqe& wqe, Completion& completion) {
  if (wqe.opcode == MLX5_OPCODE_NOP) return Status::ok;
  if (wqe.opcode == MLX5_OPCODE_UMR) return change_window(nic, qp, wqe.umr);
  Transfer transfer{nic, qp, wqe, completion};
  if (qp.type == IBV_QPT_RAW_PACKET) return transfer.frame();
  return qp.type == IBV_QPT_UD ? transfer.datagram() : transfer.reliable();
}

std::string explain_silence(const Nic& nic, const Qp& qp) {
  const auto& settings = qp.settings;
  const auto target = std::ranges::find(nic.devices, settings.ah_attr.dlid,
                                        [](const Device& device) { return device.attributes.port.lid; });
  if (target == nic.devices.end()) {
    return fmt::format("QP {:#x} sends to LID {}, which no port has", qp.number(), settings.ah_attr.dlid);
  }
  if (auto obstacle = find_obstacle(qp.device(), *target, mtu_bytes(settings.path_mtu)); !obstacle.empty())
    return obstacle;
  const Qp* peer = find_listener(nic, qp, settings.dest_qp_num, settings.ah_attr.dlid);
  if (!peer || peer->settings.dest_qp_num != qp.number() || peer->settings.rq_psn == settings.sq_psn) return {};
  return fmt::format("PSN mismatch: QP {:#x} sends {:#x}, and its peer {:#x} expects {:#x}", qp.number(),
                     settings.sq_psn, peer->number(), peer->settings.rq_psn);
}

}  // namespace softnic
