#include "nic/completions.hpp"

#include <fmt/core.h>
#include <rdma/ib_user_verbs.h>

#include <algorithm>
#include <cstring>

#include "nic/receives.hpp"

namespace softnic {
namespace {

// The values that ConnectX cards are commonly reported to give; no public manual lists them.
uint8_t vendor_syndrome(Status status) {
  switch (status) {
    case Status::ok:
    case Status::half_landed: return 0;
    case Status::local_length: return 0xd7;
    case Status::local_operation: return 0x68;
    case Status::local_protection: return 0x52;
    case Status::flushed: return 0xf9;
    case Status::window_bind: return 0x78;
    case Status::remote_invalid_request: return 0x8a;
    case Status::remote_access: return 0x88;
    case Status::remote_operation: return 0x89;
    case Status::unanswered: return 0x81;
    case Status::not_ready: return 0x87;
  }
  return 0;
}

uint8_t cqe_opcode(const Completion& completion) {
  if (completion.status != Status::ok) return completion.is_send ? MLX5_CQE_REQ_ERR : MLX5_CQE_RESP_ERR;
  return completion.is_send ? uint8_t{MLX5_CQE_REQ} : completion.opcode;
}

/// The larger size of entry, which keeps the CQE proper in its second half.
using Entry = std::array<std::byte, 128>;

Entry encode(const Qp& qp, const Cq& cq, const Completion& completion) {
  const bool in_second_half = completion.size <= 32;
  mlx5_cqe64 cqe{};
  if (!completion.is_send) {
    cqe.slid = htobe16(completion.source_lid);
    cqe.flags_rqpn = htobe32(completion.source_qp);
  }
  cqe.srqn_uidx = htobe32(qp.user_index);  // libmlx5 finds the QP by this, not by its number.
  cqe.imm_inval_pkey = completion.immediate;
  cqe.byte_cnt = htobe32(completion.size);
  cqe.sop_drop_qpn = htobe32((completion.is_send ? uint32_t{completion.opcode} << 24 : 0) | qp.number());
  cqe.wqe_counter = htobe16(completion.index);
  const bool odd_lap = (cq.produced & cq.entries) != 0;
  cqe.op_own = static_cast<uint8_t>(cqe_opcode(completion) << 4 | (odd_lap ? MLX5_CQE_OWNER_MASK : 0));
  if (completion.scattered) cqe.op_own |= in_second_half ? MLX5_INLINE_SCATTER_32 : MLX5_INLINE_SCATTER_64;

  Entry entry{};
  std::byte* proper = &entry[sizeof cqe];
  std::memcpy(proper, &cqe, sizeof cqe);
  if (completion.scattered)
    std::copy_n(completion.payload.data(), completion.size, in_second_half ? proper : &entry[0]);
  proper[offsetof(mlx5_err_cqe, syndrome)] = static_cast<std::byte>(completion.status);
  proper[offsetof(mlx5_err_cqe, vendor_err_synd)] = std::byte{vendor_syndrome(completion.status)};
  return entry;
}

bool has_room(Cq& cq) {
  const auto full = [&] { return ((cq.produced - cq.consumed) & mask24) >= cq.entries; };
  if (cq.ignore_overrun || !full()) return true;
  cq.consumed = cq.owner->memory.read_record(cq.record).value_or(cq.produced);
  return !full();
}

void report_overrun(Nic& nic, Cq& cq) {
  cq.overrun = true;
  nic.report.violation(cq.owner->process,
                       fmt::format("CQ {} overrun: it has {} entries, CQE {} is due, and the consumer index in its "
                                   "doorbell record is {}",
                                   cq.number(), cq.entries, cq.produced & mask24, cq.consumed & mask24));
  post_async_event(nic, cq, IBV_EVENT_CQ_ERR);
}

void post_event(Nic& nic, const Context& owner, EventPipe& pipe, Bytes event, uint32_t& count) {
  if (pipe.post(event)) {
    ++count;
  } else {
    nic.report.violation(owner.process, "an event was lost: its descriptor is full of unread ones");
  }
}

// An event needs a CQE newer than both the armed index and the last event. Programs that re-arm before they poll,
// such as `ib_send_lat -e`, rely on the second.
void announce(Nic& nic, Cq& cq) {
  if (!cq.arm) return;
  const uint32_t newest = *cq.arm & MLX5_CQ_DB_REQ_NOT_SOL ? cq.solicited : cq.produced;
  const uint32_t armed_at = cq.produced - ((cq.produced - *cq.arm) & mask24);
  if (static_cast<int32_t>(newest - armed_at) <= 0 || static_cast<int32_t>(newest - cq.announced) <= 0) return;
  cq.arm.reset();
  cq.announced = cq.produced;
  if (cq.channel) post_event(nic, *cq.owner, *cq.channel, bytes_of(cq.user_handle), cq.events);
}

void release_slots(Qp& qp, const Completion& completion) {
  if (completion.is_send) {
    qp.sends.released = completion.send_end;
    return;
  }
  ++qp.receive_queue().completed;
  if (qp.srq) qp.srq->filling[completion.index] = false;
}

void write_cqe(Nic& nic, Qp& qp, const Completion& completion) {
  release_slots(qp, completion);
  Cq& cq = completion.is_send ? *qp.send_cq : *qp.receive_cq;
  if (!cq.overrun && !has_room(cq)) report_overrun(nic, cq);
  if (cq.overrun) return fail_qp(nic, qp, IBV_EVENT_QP_FATAL);

  // The last byte holds the owner bit.
  const uint64_t address = cq.ring + uint64_t{cq.produced & (cq.entries - 1)} * cq.entry_size;
  const Entry entry = encode(qp, cq, completion);
  cq.owner->memory.write_in_order(address, Bytes{entry}.last(cq.entry_size));
  ++cq.produced;
  if (completion.solicited || completion.status != Status::ok) cq.solicited = cq.produced;
  announce(nic, cq);
}

// Each QP keeps its own order but has its own lag, so those that share an SRQ overtake each other.
void schedule(Nic& nic, const Notice& notice) {
  Time& due = notice.qp->last_notice_due;
  due = std::max(due, nic.after_lag());
  nic.notices.emplace(due, notice);
}

}  // namespace

void complete_later(Nic& nic, Qp& qp, const Completion& completion) {
  schedule(nic, {.qp = &qp, .completion = completion});
}

void fail_qp(Nic& nic, Qp& qp, std::optional<ibv_event_type> event) {
  if (qp.state == IBV_QPS_ERR) return;
  qp.state = IBV_QPS_ERR;
  qp.sends.stall = {};
  qp.owner->device->busy_qps.insert(qp.handle);
  if (event) schedule(nic, {.qp = &qp, .event = event});
  if (!qp.srq) return;
  if (qp.device().suffers(Fault::Kind::hold_receive)) {
    if (has_receive(nic, qp)) take_receive(nic, qp);
    return;
  }
  // This follows the QP's last receive CQE, but comes before its sends are flushed.
  schedule(nic, {.qp = &qp, .event = IBV_EVENT_QP_LAST_WQE_REACHED});
}

Time deliver_notices(Nic& nic) {
  const Time now = Clock::now();
  while (!nic.notices.empty() && nic.notices.begin()->first <= now) {
    const Notice notice = nic.notices.extract(nic.notices.begin()).mapped();
    if (notice.event) {
      post_async_event(nic, *notice.qp, *notice.event);
    } else {
      write_cqe(nic, *notice.qp, notice.completion);
    }
  }
  return nic.notices.empty() ? never : nic.notices.begin()->first;
}

void settle_notices(Nic& nic, Qp& qp) {
  for (const auto& [due, notice] : nic.notices) {
    if (notice.qp == &qp && !notice.event) write_cqe(nic, qp, notice.completion);
  }
  std::erase_if(nic.notices, [&](const auto& entry) { return entry.second.qp == &qp; });
}

void post_async_event(Nic& nic, Object& object, ibv_event_type type) {
  const ib_uverbs_async_event_desc event{.element = object.user_handle, .event_type = static_cast<uint32_t>(type)};
  post_event(nic, *object.owner, *object.owner->async_events, bytes_of(event), object.async_events);
}

void post_device_event(Nic& nic, const Device& device, ibv_event_type type, uint8_t port) {
  const ib_uverbs_async_event_desc event{.element = port, .event_type = static_cast<uint32_t>(type)};
  uint32_t posted = 0;
  for (const Context* context : device.contexts)
    post_event(nic, *context, *context->async_events, bytes_of(event), posted);
}

void arm_cq(Nic& nic, Cq& cq, uint32_t word) {
  // The sequence number counts events. An old one means that the program has yet to read the last event.
  const uint32_t sequence = word >> arm_sequence_shift & 3;
  if (sequence == (cq.events + 1) % 4) {
    nic.report.violation(cq.owner->process, fmt::format("CQ {} was armed with sequence number {} after {} events",
                                                        cq.number(), sequence, cq.events));
  }
  if (sequence != cq.events % 4) return;
  const bool wants_all = cq.arm && !(*cq.arm & MLX5_CQ_DB_REQ_NOT_SOL);
  if (!wants_all) cq.arm = word;
  announce(nic, cq);
}

}  // namespace softnic
