// Queue pairs made with ordinary verbs. Whatever should not fail throws.
#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace rig {

void require(bool condition, const char* what);

// The calls of libibverbs for these are static, and so cannot be part of a type that several files share.
int free_thread_domain(ibv_td* domain);
int free_window(ibv_mw* window);

template <auto Destroy>
struct Deleter {
  void operator()(auto* handle) const { Destroy(handle); }
};
template <class T, auto Destroy>
using Owned = std::unique_ptr<T, Deleter<Destroy>>;
using Mr = Owned<ibv_mr, ibv_dereg_mr>;
using Mw = Owned<ibv_mw, free_window>;
using Qp = Owned<ibv_qp, ibv_destroy_qp>;

constexpr int all_rights =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
constexpr std::chrono::milliseconds patience{10'000};
/// Long enough for anything that the device was going to do.
constexpr std::chrono::milliseconds a_while{50};

struct Options {
  const char* name = "mlx5_0";
  int cq_entries = 255;
  uint32_t send_slots = 16;
  uint32_t receive_slots = 16;
  bool shared_receives = false;
  bool thread_domain = false;
};

/// An open device with one CQ and one registered buffer.
struct Device {
  explicit Device(const Options& options = {});

  Qp make_qp() const;
  uint64_t address(size_t offset) const { return reinterpret_cast<uint64_t>(&memory[offset]); }
  ibv_sge piece(size_t offset, uint32_t size) const { return {address(offset), size, mr->lkey}; }

  /// Registers the buffer once more, with all rights and these flags. Null if that is refused.
  Mr register_again(unsigned flags);

  /// Signalled. One-sided operations aim at this device's own buffer.
  ibv_send_wr request(ibv_wr_opcode opcode, size_t remote_offset = 0) const;
  void post_receive(const Qp& qp, ibv_sge buffer, uint64_t id = 0) const;

  std::optional<ibv_wc> poll(std::chrono::milliseconds limit) const;
  ibv_wc completion() const;
  /// Acknowledged already.
  std::optional<ibv_async_event> async_event(std::chrono::milliseconds limit = patience) const;
  bool cq_event(std::chrono::milliseconds limit = patience) const;

  Options options;
  std::vector<uint8_t> memory;
  Owned<ibv_context, ibv_close_device> context;
  Owned<ibv_pd, ibv_dealloc_pd> pd;
  Owned<ibv_td, free_thread_domain> thread_domain;
  Owned<ibv_pd, ibv_dealloc_pd> parent_domain;
  Mr mr;
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel;
  Owned<ibv_cq, ibv_destroy_cq> cq;
  Owned<ibv_srq, ibv_destroy_srq> srq;
};

struct Path {
  ibv_mtu mtu = IBV_MTU_1024;
  uint32_t send_psn = 0xff'fff0;
  uint32_t receive_psn = 0xff'fff0;
  uint8_t rnr_retries = 7;
  uint16_t lid = 1;
  uint8_t reads = 1;
  uint8_t timeout = 8;
};

void initialize(const Qp& qp);
void connect(const Qp& qp, uint32_t peer, const Path& path = {});
void move_to_error(const Qp& qp);
void post(const Qp& qp, ibv_send_wr request, ibv_sge buffer);

/// Two connected QPs of one device.
struct Pair {
  explicit Pair(const Device& device, const Path& from_path = {}, const Path& to_path = {});
  Qp from;
  Qp to;
};

}  // namespace rig
