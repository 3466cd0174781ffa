#include "nic/receives.hpp"

#include <fmt/core.h>

#include <cstring>

#include "nic/completions.hpp"

namespace softnic {
namespace {

void break_queue(Nic& nic, Qp& qp, std::string_view what) {
  qp.receive_queue().broken = true;
  const auto name =
      qp.srq ? fmt::format("SRQ {}", qp.srq->number()) : fmt::format("QP {:#x} receive queue", qp.number());
  nic.report.violation(qp.owner->process, fmt::format("{} {}", name, what));
  if (qp.srq) post_async_event(nic, *qp.srq, IBV_EVENT_SRQ_ERR);
  fail_qp(nic, qp, IBV_EVENT_QP_FATAL);
}

// The device learns the next slot from the one that it takes, so a link must be right before its slot is posted.
void follow_link(Nic& nic, Srq& srq, Bytes wqe) {
  mlx5_wqe_srq_next_seg link;
  std::memcpy(&link, wqe.data(), sizeof link);
  srq.filling[srq.head] = true;
  srq.head = be16toh(link.next_wqe_index);
  if (static_cast<uint16_t>(srq.queue.posted - srq.queue.taken) < srq.limit) {
    srq.limit = 0;
    post_async_event(nic, srq, IBV_EVENT_SRQ_LIMIT_REACHED);
  }
}

}  // namespace

bool has_receive(Nic& nic, Qp& qp) {
  ReceiveQueue& queue = qp.receive_queue();
  if (queue.broken) return false;
  queue.posted = static_cast<uint16_t>(qp.owner->memory.read_record(queue.record).value_or(queue.taken));
  if (queue.posted == queue.taken) return false;

  if (const auto held = static_cast<uint16_t>(queue.posted - queue.completed); held > queue.slots) {
    break_queue(nic, qp, fmt::format("overrun: {} receives are posted in {} slots", held, queue.slots));
  } else if (qp.srq && qp.srq->head >= queue.slots) {
    break_queue(nic, qp, fmt::format("links to slot {}, but has {} slots", qp.srq->head, queue.slots));
  } else if (qp.srq && qp.srq->filling[qp.srq->head]) {
    break_queue(nic, qp, fmt::format("slot {} was posted again before its completion", qp.srq->head));
  }
  return !queue.broken;
}

ReceiveWqe take_receive(Nic& nic, Qp& qp) {
  ReceiveQueue& queue = qp.receive_queue();
  const uint16_t index = qp.srq ? qp.srq->head : queue.taken;
  ++queue.taken;
  std::vector<std::byte> wqe(queue.stride);
  const bool readable = qp.owner->memory.read(queue.ring + uint64_t{index & (queue.slots - 1)} * queue.stride, wqe);
  if (!readable) return {index, {}};
  if (!qp.srq) return {index, parse_scatter_list(wqe)};
  follow_link(nic, *qp.srq, wqe);
  return {index, parse_scatter_list(Bytes{wqe}.subspan(sizeof(mlx5_wqe_srq_next_seg)))};
}

void flush_receives(Nic& nic, Qp& qp) {
  if (qp.srq || !has_receive(nic, qp)) return;
  for (; qp.receives.taken != qp.receives.posted; ++qp.receives.taken) {
    complete_later(nic, qp, {.status = Status::flushed, .index = qp.receives.taken});
  }
}

}  // namespace softnic
