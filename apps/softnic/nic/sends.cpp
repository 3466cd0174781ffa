#include "nic/sends.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "nic/completions.hpp"
#include "nic/faults.hpp"
#include "nic/receives.hpp"
#include "nic/transport.hpp"

namespace softnic {
namespace {

using namespace std::chrono_literals;

// One turn is short, so that a long queue starves neither other QPs nor commands.
constexpr int wqes_per_turn = 16;
constexpr auto longest_turn = 200us;
constexpr auto receive_flush_interval = 2ms;
/// Long enough for a sleeping program to see an event before the CQE that explains it.
constexpr auto event_lead = 20ms;
constexpr uint8_t retry_forever = 7;

/// The InfiniBand RNR timer: 10 us, 20, 30, 40, 60, 80, 120 and so on. Code 0 is the longest, 655 ms.
std::chrono::nanoseconds rnr_wait(unsigned code) {
  if (code == 1) return 10us;
  if (code == 0) code = 32;
  return (code % 2 == 0 ? 10us : 15us) * (1 << code / 2);
}

/// Arranges another attempt, unless the status is final or the QP's retries are used up.
bool retry_later(Nic& nic, Qp& qp, Status status) {
  SendQueue::Stall& stall = qp.sends.stall;
  const auto& settings = qp.settings;
  if (qp.state == IBV_QPS_ERR) return false;
  if (status == Status::half_landed) {
    stall.half_landed = true;
    stall.until = Clock::now() + nic.relaxed_lag;
    return true;
  }
  if (status == Status::not_ready) {
    if (settings.rnr_retry != retry_forever && stall.not_ready++ >= settings.rnr_retry) return false;
    const Qp* peer = nic.qps.find(settings.dest_qp_num - first_qp_number);
    stall.until = Clock::now() + rnr_wait(peer->settings.min_rnr_timer);
    return true;
  }
  if (status != Status::unanswered) return false;
  ++stall.unanswered;
  stall.until = settings.timeout == 0 ? never : Clock::now() + 4096ns * (int64_t{1} << settings.timeout);
  return true;
}

Status attempt(Nic& nic, Qp& qp, const SendWqe& wqe, Completion& completion, bool& retrying) {
  if (qp.state == IBV_QPS_ERR) return Status::flushed;
  if (qp.sends.stall.unanswered > qp.settings.retry_cnt) {
    if (const auto cause = explain_silence(nic, qp); !cause.empty()) nic.report.note(qp.owner->process, cause);
    if (qp.attributes().announces_retries) {
      post_async_event(nic, qp, IBV_EVENT_QP_ACCESS_ERR);
      qp.last_notice_due = Clock::now() + event_lead;
    }
    return Status::unanswered;
  }
  const Status status = transmit(nic, qp, wqe, completion);
  retrying = retry_later(nic, qp, status);
  return status;
}

void run_wqe(Nic& nic, Qp& qp) {
  SendQueue& queue = qp.sends;
  const uint16_t end = queue.doorbells.front().end;
  const auto raw = fetch_wqe(qp, end - queue.next);
  if (!raw) return queue.doorbells.clear();

  Completion completion{.is_send = true,
                        .opcode = raw->opcode,
                        .index = queue.next,
                        .send_end = static_cast<uint16_t>(queue.next + raw->blocks)};
  bool signalled = false;
  try {
    const SendWqe wqe = parse_wqe(qp, *raw);
    bool retrying = false;
    completion.size = static_cast<uint32_t>(wqe.size);
    completion.status = attempt(nic, qp, wqe, completion, retrying);
    if (retrying) return;
    signalled = wqe.signalled;
  } catch (const Malformed& malformed) {
    completion.status = qp.state == IBV_QPS_ERR ? Status::flushed : Status::local_operation;
    break_send_queue(nic, qp, fmt::format("WQE {} is malformed: {}", queue.next, malformed.what()));
  }

  // An unsignalled WQE completes too if it fails or is flushed.
  if (signalled || completion.status != Status::ok) complete_later(nic, qp, completion);
  if (completion.status != Status::ok) fail_qp(nic, qp);
  queue.stall = {};
  queue.follows_umr = raw->opcode == MLX5_OPCODE_UMR;
  queue.next = completion.send_end;
  if (queue.next == end) queue.doorbells.pop_front();
  if (completion.status == Status::ok) count_wqe(nic, *qp.owner);
}

Time next_wqe_due(const SendQueue& queue) {
  return queue.doorbells.empty() ? never : std::max(queue.doorbells.front().due, queue.stall.until);
}

Time take_turn(Nic& nic, Qp& qp) {
  const Time start = Clock::now();
  for (int count = 0; count < wqes_per_turn && next_wqe_due(qp.sends) <= start && !qp.device().is_dead(); ++count) {
    run_wqe(nic, qp);
    if (Clock::now() - start > longest_turn) break;
  }
  if (qp.device().is_dead()) return never;  // It does not even flush.
  if (qp.state != IBV_QPS_ERR || qp.srq) return next_wqe_due(qp.sends);

  // Receives posted from now on are flushed too, and nothing announces them.
  if (qp.next_receive_flush <= start) {
    flush_receives(nic, qp);
    qp.next_receive_flush = start + receive_flush_interval;
  }
  return std::min(next_wqe_due(qp.sends), qp.next_receive_flush);
}

}  // namespace

Time run_queue_pairs(Nic& nic) {
  Time soonest = never;
  for (auto handle = nic.busy_qps.begin(); handle != nic.busy_qps.end();) {
    const Time due = take_turn(nic, *nic.qps.find(*handle));
    soonest = std::min(soonest, due);
    handle = due == never ? nic.busy_qps.erase(handle) : std::next(handle);
  }
  return soonest;
}

void break_send_queue(Nic& nic, Qp& qp, std::string_view what) {
  if (!std::exchange(qp.sends.broken, true)) {
    nic.report.violation(qp.owner->process, fmt::format("QP {:#x} {}", qp.number(), what));
  }
  fail_qp(nic, qp);
}

}  // namespace softnic
