// The state of all the devices. One thread of the launcher owns it, so no process under test can hold a lock on it.
#pragma once

#include <infiniband/mlx5dv.h>

#include <array>
#include <functional>
#include <map>
#include <random>
#include <set>

#include "nic/device.hpp"
#include "nic/objects.hpp"
#include "nic/report.hpp"
#include "nic/table.hpp"

namespace softnic {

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

struct Completion {
  bool is_send = false;
  Status status = Status::ok;
  uint8_t opcode = 0;     ///< A send's WQE opcode, or a receive's CQE opcode.
  uint16_t index = 0;     ///< A send's first block, or a receive's slot.
  uint16_t send_end = 0;  ///< The block after a send.
  uint32_t size = 0;
  uint32_t immediate = 0;  ///< Big-endian.
  uint32_t source_qp = 0;
  uint16_t source_lid = 0;
  bool solicited = false;
  bool scattered = false;  ///< The data is in `payload`, and not in the posted buffer.
  std::array<std::byte, 64> payload{};
};

/// A CQE or an asynchronous event that the program has yet to see.
struct Notice {
  Qp* qp;
  Completion completion;
  std::optional<ibv_event_type> event;
};

struct Nic {
  std::vector<Device> devices;  ///< Contexts point to theirs, so they must not move.
  std::function<void(const Device&)> on_port_down;
  std::function<void(const Device&)> on_renumbered;
  std::function<void(const Device&)> on_out_of_buffer;
  Report report;

  /// How long a rung WQE waits to be fetched, and a finished one for its CQE.
  struct Lag {
    std::chrono::nanoseconds usual = std::chrono::microseconds{10};
    std::chrono::nanoseconds rare = std::chrono::microseconds{200};
    uint32_t rare_one_in = 32;
  } lag;
  /// How long the front of a write to a relaxed-ordering region trails its back.
  std::chrono::nanoseconds relaxed_lag = std::chrono::milliseconds{1};

  Table<Pd> pds;
  Table<Mr> mrs;
  Table<Mw> mws;
  Table<Cq> cqs;
  Table<Srq> srqs;
  Table<Qp> qps;
  Table<Flow> flows;
  uint8_t key_variant = 0;
  uint64_t qps_created = 0;

  std::set<uint32_t> busy_qps;  ///< Handles of those with rung WQEs, or with receives to flush.
  std::multimap<Time, Notice> notices;
  std::vector<std::byte> wire;  ///< The message in transit.
  std::minstd_rand random;

  /// A moment soon, when something begun now shall take effect.
  Time after_lag() {
    const auto base = random() % lag.rare_one_in == 0 ? lag.rare : lag.usual;
    return Clock::now() + base + base * static_cast<int>(random() % 16) / 16;
  }
};

}  // namespace softnic
