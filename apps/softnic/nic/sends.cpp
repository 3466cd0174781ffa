#include "nic/sends.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "nic/completions.hpp"
#include "nic/faults.hpp"
#include "nic/in_flight.hpp"
#include "nic/receives.hpp"
#include "nic/transport.hpp"

namespace softnic {
namespace {

using namespace std::chrono_literals;

// One turn is short, so that a long queue starves neither other QPs nor commands.
constexpr int wqes_per_turn = 16;
/// What each device may move in one round, where a WQE counts for `wqe_cost` bytes more than it has.
constexpr int64_t bytes_per_round = 256 << 10;
constexpr int64_t wqe_cost = 4 << 10;
/// A slow port makes up for this much of the time in which the NIC did not run.
constexpr auto longest_catch_up = 10ms;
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
  stall.flight = {};
  stall.until = settings.timeout == 0 ? never : Clock::now() + 4096ns * (int64_t{1} << settings.timeout);
  return true;
}

/// Books the time that a WQE takes on each slow port of its path, first come first served. True if it must wait.
bool waits_for_ports(Nic& nic, Qp& qp, uint64_t size) {
  SendQueue::Stall& stall = qp.sends.stall;
  if (std::exchange(stall.has_booked_ports, true)) return false;
  Device* const own = qp.owner->device;
  Device* const target = qp.type == IBV_QPT_RC ? nic.device_at(qp.settings.ah_attr.dlid) : nullptr;
  const Time ready_at = std::max(qp.sends.doorbells.front().due, Clock::now() - longest_catch_up);
  bool waits = false;
  for (Device* device : {own, target == own ? nullptr : target}) {
    const uint64_t rate = device ? device->attributes.port.bytes_per_second : 0;
    if (rate == 0 || size > device->attributes.port.max_message) continue;
    device->port_free_at =
        std::max(device->port_free_at, ready_at) + std::chrono::nanoseconds{size * std::nano::den / rate};
    stall.until = std::max(stall.until, device->port_free_at);
    waits = true;
  }
  return waits;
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
  retrying = waits_for_ports(nic, qp, wqe.size);
  if (retrying) return Status::not_ready;
  const Status status = transmit(nic, qp, wqe, completion);
  retrying = retry_later(nic, qp, status);
  return status;
}

void run_wqe(Nic& nic, Qp& qp) {
  SendQueue& queue = qp.sends;
  int64_t& credit = qp.owner->device->credit;
  credit -= wqe_cost;
  const uint16_t end = queue.doorbells.front().end;
  const auto raw = fetch_wqe(qp, queue.next, end - queue.next);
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
  if (completion.status != Status::ok) return;
  credit -= completion.size;
  count_wqe(nic, *qp.owner);
}

Time next_wqe_due(const SendQueue& queue) {
  return queue.doorbells.empty() ? never : std::max(queue.doorbells.front().due, queue.stall.until);
}

Time take_turn(Nic& nic, Qp& qp) {
  const Time start = Clock::now();
  for (int count = 0; count < wqes_per_turn && next_wqe_due(qp.sends) <= start && !qp.device().is_dead(); ++count) {
    run_wqe(nic, qp);
    if (qp.device().credit <= 0) break;
  }
  if (qp.device().is_dead()) return never;  // It does not even flush.
  if (qp.sends.stall.unanswered != 0) send_ahead(nic, qp);
  if (qp.state != IBV_QPS_ERR || qp.srq) return next_wqe_due(qp.sends);

  // Receives posted from now on are flushed too, and nothing announces them.
  if (qp.next_receive_flush <= start) {
    flush_receives(nic, qp);
    qp.next_receive_flush = start + receive_flush_interval;
  }
  return std::min(next_wqe_due(qp.sends), qp.next_receive_flush);
}

/// Gives the device's busy QPs a turn each, until its credit is spent. The next call goes on from there.
Time give_turns(Nic& nic, Device& device) {
  std::set<uint32_t>& busy = device.busy_qps;
  Time soonest = never;
  for (const auto& [first, end] : {std::pair{device.next_turn, max_queues}, std::pair{0U, device.next_turn}}) {
    for (auto handle = busy.lower_bound(first); handle != busy.end() && *handle < end;) {
      if (device.credit <= 0) {
        device.next_turn = *handle;
        return Clock::now();
      }
      const Time due = take_turn(nic, *nic.qps.find(*handle));
      soonest = std::min(soonest, due);
      handle = due == never ? busy.erase(handle) : std::next(handle);
    }
  }
  return soonest;
}

Time run_device(Nic& nic, Device& device) {
  device.credit = std::min(device.credit + bytes_per_round, bytes_per_round);
  const Time start = Clock::now();
  Time due = give_turns(nic, device);
  while (due < start && device.credit > 0) due = give_turns(nic, device);
  return due;
}

}  // namespace

Time run_queue_pairs(Nic& nic) {
  Time soonest = never;
  for (Device& device : nic.devices) {
    soonest = std::min(soonest, run_device(nic, device));
    deliver_notices(nic);  // So that no device's completions wait for a whole round.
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
