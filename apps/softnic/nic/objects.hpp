// The verbs objects as the device sees them. Addresses are in the owning process.
#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "nic/context.hpp"
#include "nic/device.hpp"
#include "nic/dmabuf.hpp"

namespace softnic {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
constexpr Time never = Time::max();

/// CQ indices, QP numbers and PSNs have 24 bits.
constexpr uint32_t mask24 = 0xff'ffff;

inline uint32_t mtu_bytes(unsigned code) { return 128U << code; }

/// How far a request advances the PSN.
inline uint32_t packets_for(uint64_t size, uint32_t mtu) {
  return size == 0 ? 1 : static_cast<uint32_t>((size + mtu - 1) / mtu);
}

/// A CQE syndrome, or a reason to try again.
enum class Status : uint8_t {
  ok = 0,
  local_length = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR,
  local_operation = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
  local_protection = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR,
  flushed = MLX5_CQE_SYNDROME_WR_FLUSH_ERR,
  window_bind = MLX5_CQE_SYNDROME_MW_BIND_ERR,
  remote_invalid_request = MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR,
  remote_access = MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR,
  remote_operation = MLX5_CQE_SYNDROME_REMOTE_OP_ERR,
  /// These two reach a CQE only when the retries are used up.
  unanswered = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR,
  not_ready = MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR,
  /// Never in a CQE: the back of the data has landed, and the front is left to the next attempt.
  half_landed = 0xff,
};

/// A responder's answer to one request.
struct Answer {
  Status status = Status::ok;
  uint64_t old_value = 0;  ///< Of an atomic's word.
};

struct Object {
  Context* owner = nullptr;
  uint32_t handle = 0;
  uint64_t user_handle = 0;   ///< Names the object in events.
  uint32_t async_events = 0;  ///< Posted so far.

  const Device& device() const { return *owner->device; }
  const DeviceAttributes& attributes() const { return owner->device->attributes; }
};

struct Pd : Object {};

struct Mr : Object {
  /// A key is (handle + first_index) << 8 | variant. That avoids 0x100, which ends a scatter list.
  static constexpr uint32_t first_index = 2;
  static uint32_t handle_in(uint32_t key) { return (key >> 8) - first_index; }

  std::shared_ptr<Pd> pd;
  uint32_t key = 0;  ///< Both lkey and rkey.
  uint32_t access = 0;
  std::unique_ptr<Dmabuf> dmabuf;  ///< If it has one, `start` is an offset in that, and not an address.
  uint64_t start = 0;
  uint64_t iova = 0;
  uint64_t length = 0;
};

inline bool is_within(uint64_t start, uint64_t length, uint64_t outer_start, uint64_t outer_length) {
  return start >= outer_start && length <= outer_length && start - outer_start <= outer_length - length;
}

/// What a bound window lets one QP's peer do.
struct Binding {
  uint32_t qp_number = 0;  ///< A later QP with that number inherits the window.
  uint32_t access = 0;
  uint64_t iova = 0;
  uint64_t region_iova = 0;  ///< The region's name for the same byte.
  uint64_t length = 0;
};

/// A type 2 memory window.
struct Mw : Object {
  static constexpr uint32_t first_index = 1U << 21;  ///< Beyond those of regions.
  static uint32_t handle_in(uint32_t key) { return (key >> 8) - first_index; }

  std::shared_ptr<Pd> pd;
  uint32_t key = 0;
  std::shared_ptr<Mr> mr;  ///< Null while it is not bound.
  Binding binding;
};

struct Cq : Object {
  uint64_t ring = 0;
  uint64_t record = 0;  ///< {consumer index, arm word}
  uint32_t entries = 0;
  uint32_t entry_size = 0;
  bool ignore_overrun = false;
  bool overrun = false;

  uint32_t produced = 0;
  uint32_t consumed = 0;   ///< As last read from the record.
  uint32_t solicited = 0;  ///< `produced` after the last solicited or error CQE.
  uint32_t announced = 0;  ///< `produced` at the last event.
  uint32_t events = 0;
  std::optional<uint32_t> arm;
  std::shared_ptr<EventPipe> channel;

  uint32_t number() const { return first_cq_number + handle; }
  uint64_t arm_record() const { return record + sizeof(uint32_t); }
};

/// A QP's own receive ring, or the linked list of an SRQ. The counters run free, as the record does.
struct ReceiveQueue {
  uint64_t ring = 0;
  uint64_t record = 0;
  uint32_t slots = 0;
  uint32_t stride = 0;
  bool broken = false;

  uint16_t posted = 0;  ///< As last read from the record.
  uint16_t taken = 0;
  uint16_t completed = 0;
};

struct Srq : Object {
  std::shared_ptr<Pd> pd;
  ReceiveQueue queue;
  uint16_t head = 0;
  std::vector<bool> filling;  ///< By slot: taken, and its CQE not yet written.
  uint32_t limit = 0;

  uint32_t number() const { return handle + 1; }
};

/// The counters are in blocks and run free, as the record does: released <= next <= rung.
struct SendQueue {
  struct Doorbell {
    uint16_t end;
    Time due;
  };
  /// The retries of the WQE at `next`.
  struct Stall {
    Time until{};
    uint32_t unanswered = 0;
    uint32_t not_ready = 0;
    bool half_landed = false;
    bool has_booked_ports = false;
    /// What has been sent from `next` on, without an answer.
    struct Flight {
      uint16_t blocks = 0;
      uint32_t requests = 0;
      uint32_t packets = 0;
      bool is_full = false;
    } flight;
  };

  uint64_t ring = 0;
  uint64_t record = 0;
  uint64_t register_offset = 0;
  uint32_t blocks = 0;
  bool broken = false;  ///< A violation has been reported; what follows from it is not.

  bool follows_umr = false;  ///< The WQE at `next` does.
  uint16_t released = 0;     ///< The end of the last WQE with a CQE, which is all that the program can know to be free.
  uint16_t next = 0;
  uint16_t rung = 0;
  std::deque<Doorbell> doorbells;
  Stall stall;
  std::map<uint32_t, Answer> answers;  ///< By PSN: those that have come for delayed requests.
};

struct Qp : Object {
  ibv_qp_type type = IBV_QPT_RC;
  uint32_t user_index = 0;
  std::shared_ptr<Pd> pd;
  std::shared_ptr<Cq> send_cq;
  std::shared_ptr<Cq> receive_cq;
  std::shared_ptr<Srq> srq;
  SendQueue sends;
  ReceiveQueue receives;
  bool signals_all = false;
  bool scatter_receives = false;  ///< Small messages arrive inside their CQE.
  bool scatter_results = false;   ///< So do small READ and atomic results.

  ibv_qp_state state = IBV_QPS_RESET;
  ibv_qp_state requested_state = IBV_QPS_RESET;  ///< Differs once the device has failed the QP by itself.
  ibv_qp_attr settings{};                        ///< Its two PSNs advance with the traffic.
  std::map<uint32_t, Answer> unacknowledged;     ///< By PSN: those that were lost, for when the request is sent again.

  Time last_notice_due{};
  Time next_receive_flush{};

  uint32_t number() const { return first_qp_number + handle; }
  uint32_t mtu() const { return mtu_bytes(settings.path_mtu); }
  bool is_ready() const { return state == IBV_QPS_RTR || state == IBV_QPS_RTS; }
  bool is_connected_to(const Device& other, uint32_t qp) const {
    return settings.dest_qp_num == qp && settings.ah_attr.dlid == other.attributes.port.lid;
  }
  ReceiveQueue& receive_queue() { return srq ? srq->queue : receives; }
  const Pd& receive_pd() const { return srq ? *srq->pd : *pd; }
};

/// A steering rule. A frame passes through the tables in the order of their numbers, until a rule takes it.
struct Flow : Object {
  static constexpr uint32_t sniffer_table = 0;
  static constexpr uint32_t first_normal_table = 1;  ///< Two for each priority.
  static constexpr uint32_t multicast_table = 100;   ///< Whatever their priority.
  static constexpr uint32_t default_table = 101;

  std::shared_ptr<Qp> qp;
  uint32_t table = 0;
  Headers value;
  Headers mask;
  bool passes_on = false;  ///< Its QP gets only a copy.
};

}  // namespace softnic
