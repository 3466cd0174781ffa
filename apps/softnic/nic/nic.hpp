// The state of all the devices. One thread of the launcher owns it, so no process under test can hold a lock on it.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <random>

#include "nic/device.hpp"
#include "nic/objects.hpp"
#include "nic/report.hpp"
#include "nic/table.hpp"
#include "nic/wqe.hpp"

namespace softnic {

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

/// What a responder knows of the QP that made a request, which may be gone by then.
struct Origin {
  static Origin of(const Qp& qp) { return {qp.owner->device, qp.owner->process, qp.number(), qp.mtu()}; }

  Device* device;
  pid_t process;
  uint32_t qp;
  uint32_t mtu;
};

/// A request that has left its QP, with all its bytes.
struct Packet {
  Origin origin;
  Device* target;
  uint32_t target_qp;
  uint32_t psn;
  SendWqe wqe;  ///< Without segments.
  std::vector<std::byte> data;
};

struct Nic {
  std::vector<Device> devices;  ///< Contexts point to theirs, so they must not move.
  std::function<void(const Device&)> on_port_state;
  std::function<void(const Device&)> on_traffic;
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

  std::vector<Packet> delayed;  ///< In the order in which they were sent.
  std::multimap<Time, Notice> notices;
  std::vector<std::byte> wire;  ///< The message in transit.
  std::minstd_rand random;

  /// Null if no port has that LID.
  Device* device_at(uint16_t lid) {
    for (Device& device : devices) {
      if (device.attributes.port.lid == lid) return &device;
    }
    return nullptr;
  }

  /// A moment soon, when something begun now shall take effect.
  Time after_lag() {
    const auto base = random() % lag.rare_one_in == 0 ? lag.rare : lag.usual;
    return Clock::now() + base + base * static_cast<int>(random() % 16) / 16;
  }
};

}  // namespace softnic
