// Stands between the plugin and rdma-core, to watch what passes and to play a device that behaves otherwise.
#pragma once

#include <infiniband/mlx5dv.h>

#include <cstdint>
#include <functional>
#include <optional>

namespace heddle::test {

/// Its hooks are in force while it lives.
struct Spy {
  Spy();
  Spy(const Spy&) = delete;
  Spy& operator=(const Spy&) = delete;
  ~Spy();

  /// May change what mlx5dv_init_obj says of a queue pair.
  std::function<void(mlx5dv_qp&)> on_ring;
  /// Sees the start of each registration, and on an mlx5 the rings and records behind each queue pair that is modified.
  std::function<void(const void*)> on_pinned;
  std::function<void(const ibv_send_wr&)> on_post;
  std::function<void(const ibv_qp_attr&)> on_modify;
  std::function<void(int vector)> on_create_cq;
  /// Sees the ECE options that the device has accepted, for a queue pair that was given some.
  std::function<void(std::uint32_t)> on_ece;
  /// Sees a registration's access flags, and returns 0 or the errno with which to refuse it.
  std::function<int(unsigned)> on_register;
  /// Sees a range that is to be prefetched, and returns 0 or the errno with which to refuse that.
  std::function<int(ibv_advise_mr_advice, const ibv_sge&)> on_advice;
  /// What the ports' partition tables hold.
  std::optional<std::uint16_t> pkey;
  /// Plays a device without shared receive queues, to those who open it now.
  bool lacks_shared_receives = false;
  /// Plays a card of another maker, likewise.
  bool is_foreign = false;
  /// Plays a kernel that does not copy pinned pages at a fork.
  bool fork_is_unsafe = false;
  /// Calls of ibv_get_async_event.
  int looks = 0;
  /// Makes that call fail, as it does once the device has been removed.
  bool unplugged = false;
  /// The queue pair of the last ibv_post_send.
  ibv_qp* poster = nullptr;
  /// Memory windows that were allocated.
  int windows = 0;
  /// Unless 0, the errno with which they are refused.
  int window_error = 0;
  /// Calls of ibv_destroy_qp.
  int destroyed = 0;
  /// Protection domains, regions and completion channels that could not be freed, because something in them was left
  /// behind.
  int still_in_use = 0;
};

}  // namespace heddle::test
