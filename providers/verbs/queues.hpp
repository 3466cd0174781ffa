// What one worker's connections share on a device: its queues, their memory, and the descriptor to sleep on.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "failure.hpp"
#include "heddle/provider.h"
#include "memory_windows.hpp"
#include "pinned_pages.hpp"
#include "queue_pair.hpp"
#include "queue_sizes.hpp"
#include "receive_buffers.hpp"
#include "send_window.hpp"

namespace heddle::verbs {

inline constexpr std::uint32_t max_inline = 960;  // an mlx5 WQE holds no more

enum class Paging : std::uint8_t { lacking, turned_off, used };

struct Setup {
  Log log;
  Options options;
  Route route;
  std::shared_ptr<Device> device;
  Paging paging = Paging::lacking;
  bool relaxes_order = false;
  const heddle_setup_thread* thread = nullptr;
};

class Queues {
 public:
  /// Throws `Failure`.
  explicit Queues(const Setup& setup);

  /// Finds the most inline data, up to the setting, with which the device creates a queue pair. A data path calls this
  /// first. Throws `Failure`.
  void choose_shape(const std::function<QueueShape(std::uint32_t inline_bytes)>& shape_for);
  /// Throws `Failure`.
  Handle<ibv_qp> make_queue_pair(AsyncEvents& async_events);
  /// `access` holds HEDDLE_ACCESS_* bits. Throws `Failure`.
  [[nodiscard]] std::unique_ptr<Registration> register_memory(std::span<std::byte> memory, std::uint32_t access) const;
  /// Likewise, for a GPU's memory.
  [[nodiscard]] std::unique_ptr<Registration> register_range(const heddle_device_range& range,
                                                             std::uint32_t access) const;

  /// Pins more shared slots, if so many peers need them and they can be had. Returns whether it did.
  bool add_slots_for(std::size_t peers);
  /// Replaces the shared receive queue, which no queue pair may use, with an empty one. Throws `Failure`.
  void replace_receives();

  /// Fills in all but the path and its table.
  void describe(heddle_capabilities& capabilities) const noexcept;
  /// What to report if our port is down. A system call.
  [[nodiscard]] std::optional<Failure> port_outage() const;

  [[nodiscard]] const Log& log() const noexcept { return setup_.log; }
  [[nodiscard]] const Options& options() const noexcept { return setup_.options; }
  [[nodiscard]] const Route& route() const noexcept { return setup_.route; }
  /// Null if the core has none.
  [[nodiscard]] const heddle_setup_thread* setup_thread() const noexcept { return setup_.thread; }
  [[nodiscard]] Paging paging() const noexcept { return setup_.paging; }
  [[nodiscard]] bool relaxes_order() const noexcept { return setup_.relaxes_order; }
  [[nodiscard]] Device& device() const noexcept { return *setup_.device; }
  [[nodiscard]] const std::shared_ptr<Device>& shared_device() const noexcept { return setup_.device; }
  [[nodiscard]] const QueueShape& shape() const noexcept { return shape_; }
  /// What peers' flushes read. Nothing writes it.
  [[nodiscard]] const PinnedPages& flush_word() const noexcept { return flush_word_; }
  /// Where ours put what they read, which no peer can see.
  [[nodiscard]] const PinnedPages& flush_sink() const noexcept { return flush_sink_; }
  /// The receive slots of each connection, or 0 if they share the transport's.
  [[nodiscard]] std::uint32_t own_slots() const noexcept { return sizes_.own_slots; }
  [[nodiscard]] SlotPool& slot_pool() noexcept { return slot_pool_; }
  [[nodiscard]] WindowPool& memory_windows() noexcept { return memory_windows_; }
  /// Once they have passed their self-test.
  void offer_windows() noexcept { offers_windows_ = true; }
  [[nodiscard]] bool offers_windows() const noexcept { return offers_windows_; }
  [[nodiscard]] Waiter& waiter() noexcept { return waiter_; }
  /// The asynchronous events of the device and of the shared queues.
  [[nodiscard]] AsyncEvents& async_events() noexcept { return async_events_; }
  [[nodiscard]] ibv_comp_channel* channel() const noexcept { return channel_.get(); }
  [[nodiscard]] ibv_cq* completions() const noexcept { return completions_.get(); }
  // These two only where the device has a shared receive queue.
  [[nodiscard]] ibv_srq* receives() const noexcept { return receives_.get(); }
  [[nodiscard]] const ReceiveBuffers& buffers() const noexcept { return *buffers_; }
  /// One more than the completion queue can hold.
  [[nodiscard]] std::size_t completion_entries() const noexcept {
    return static_cast<std::size_t>(completions_->cqe) + 1;
  }
  [[nodiscard]] std::size_t max_connections() const noexcept { return max_connections_; }

 private:
  // Each of these depends on those before it.
  Setup setup_;
  QueueSizes sizes_;
  WindowPool memory_windows_{device(), log()};
  bool offers_windows_ = false;
  Handle<ibv_comp_channel> channel_;
  Waiter waiter_;
  AsyncEvents async_events_;
  Device::Subscription subscription_;
  std::optional<ReceiveBuffers> buffers_;
  PinnedPages flush_word_;
  PinnedPages flush_sink_;
  Handle<ibv_cq> completions_;
  Handle<ibv_srq> receives_;
  SlotPool slot_pool_;
  QueueShape shape_;
  std::size_t max_connections_ = 0;
};

}  // namespace heddle::verbs
