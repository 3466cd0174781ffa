// A packet queue's two raw packet queue pairs. They are two so that restarting the receiver loses no send.
#pragma once

#include <array>
#include <map>
#include <span>

#include "failure.hpp"
#include "heddle/provider_packets.h"
#include "packets/link.hpp"

struct heddle_port {};

namespace heddle::verbs::packets {

/// The calls are those of `heddle_packets`.
class Port : public heddle_port {
 public:
  /// Throws `Failure`, as the next two do.
  explicit Port(const heddle_port_params& params);
  void register_pool(std::span<std::byte> memory);
  ibv_flow* add_rule(const heddle_rule_spec& rule);

  void describe(heddle_port_facts& facts) const noexcept;
  void remove_rule(ibv_flow* flow) noexcept { flows_.erase(flow); }

  void fill(std::span<void* const> buffers) noexcept;
  void send(std::span<const heddle_packet> packets) noexcept;
  std::size_t receive(std::span<std::uint32_t> lengths) noexcept;
  std::size_t reap() noexcept;

  [[nodiscard]] int descriptor() const noexcept { return waiter_.descriptor(); }
  void arm(std::uint32_t wake_for) noexcept;
  const heddle_error* failure() noexcept;
  void count(heddle_port_counters& counters) noexcept;

 private:
  struct Ring {
    Handle<ibv_cq> completions;
    Handle<ibv_qp> pair;
    std::uint64_t posted = 0;
    std::uint64_t finished = 0;
    bool is_armed = false;
  };

  [[nodiscard]] Device& device() const noexcept { return *link_.device; }
  Ring open_ring(std::uint32_t receives, std::uint32_t sends);
  void start(ibv_qp& pair) const;
  void restart_receiver();
  std::span<const ibv_wc> poll(const Ring& ring, std::size_t most) noexcept;
  void check(int error_number, const char* step) noexcept;
  void fail(const ibv_wc& completion, bool is_send) noexcept;
  /// Breaks the port, if `step` throws.
  template <class Step>
  void attempt(Step step) noexcept;

  Link link_;
  std::uint32_t max_frame_;
  Handle<ibv_comp_channel> channel_;
  Waiter waiter_;
  AsyncEvents async_events_;
  Device::Subscription subscription_;
  Handle<ibv_mr> pool_;
  Ring receiver_;
  Ring sender_;
  std::map<ibv_flow*, Handle<ibv_flow>> flows_;  ///< A queue pair cannot be destroyed while it has one.

  bool was_overrun_ = false;  ///< The last buffer.
  std::size_t unused_ = 0;    ///< The oldest buffers, which a restart has taken out of the ring.
  std::optional<heddle_error> failure_;
  std::int64_t next_look_ = 0;
  std::optional<std::uint32_t> out_of_buffer_;  ///< As last read.
  heddle_port_counters counters_{};

  std::array<ibv_sge, HEDDLE_MAX_BURST> segments_{};
  std::array<ibv_recv_wr, HEDDLE_MAX_BURST> receives_{};
  std::array<ibv_send_wr, HEDDLE_MAX_BURST> sends_{};
  std::array<ibv_wc, HEDDLE_MAX_BURST> completions_{};
};

}  // namespace heddle::verbs::packets
