#include "nic/doorbells.hpp"

#include <fmt/core.h>

#include <atomic>

#include "nic/completions.hpp"
#include "nic/sends.hpp"

namespace softnic {
namespace {

bool may_send(const Qp& qp) { return qp.state == IBV_QPS_RTS || qp.state == IBV_QPS_ERR; }

bool take_doorbell(const Context& context, size_t offset) {
  const std::atomic_ref word{context.shared.uar_word(offset)};
  return word.load() != 0 && word.exchange(0) != 0;
}

// A polled page is plain memory, where one doorbell may overwrite another. So a write to a register stands for all of
// its queues, and their records tell which of them were meant.
bool poll_send_doorbells(Nic& nic, Context& context) {
  const auto qps = nic.qps.owned_by(context);
  std::set<uint64_t> rung;
  for (const Qp* qp : qps) {
    const uint64_t offset = qp->sends.register_offset;
    for (const uint64_t half : {offset, offset + register_half_size}) {
      if (take_doorbell(context, half)) rung.insert(offset);
    }
  }
  for (Qp* qp : qps) {
    // libmlx5 clears the record only some time after it has reset the QP.
    if (!rung.contains(qp->sends.register_offset) || qp->state == IBV_QPS_RESET) continue;
    const auto record = context.memory.read_record(qp->sends.record);
    if (record) ring_send_queue(nic, *qp, static_cast<uint16_t>(*record));
  }
  return !rung.empty();
}

bool poll_arm_doorbell(Nic& nic, Context& context) {
  // All of a context's CQs are armed through its first page.
  if (!take_doorbell(context, MLX5_CQ_DOORBELL)) return false;
  for (Cq* cq : nic.cqs.owned_by(context)) {
    if (const auto word = context.memory.read_record(cq->arm_record())) arm_cq(nic, *cq, *word);
  }
  return true;
}

}  // namespace

void ring_send_queue(Nic& nic, Qp& qp, uint16_t record) {
  SendQueue& queue = qp.sends;
  if (record == queue.rung) return;
  if (!may_send(qp)) break_send_queue(nic, qp, "was rung before it was ready to send");
  const auto used = static_cast<uint16_t>(record - queue.released);
  if (used > queue.blocks || used < static_cast<uint16_t>(queue.rung - queue.released)) {
    return break_send_queue(nic, qp,
                            fmt::format("send queue overrun: it has {} blocks, completions have freed those before {}, "
                                        "and the doorbell record went from {} to {}",
                                        queue.blocks, queue.released, queue.rung, record));
  }
  queue.rung = record;
  queue.doorbells.push_back({record, nic.after_lag()});
  qp.owner->device->busy_qps.insert(qp.handle);
}

bool poll_doorbells(Nic& nic, Context& context) {
  const bool sent = poll_send_doorbells(nic, context);
  return poll_arm_doorbell(nic, context) || sent;
}

}  // namespace softnic
