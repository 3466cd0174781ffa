// The requests by which libibverbs is given receive slots.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "receive_buffers.hpp"

namespace heddle::verbs {

/// One for each slot, whose index is its id. At first all are spent.
class ReceiveRequests {
 public:
  explicit ReceiveRequests(const ReceiveBuffers& buffers) {
    slots_.reserve(buffers.capacity());  // they point to each other
    extend(buffers);
  }
  ReceiveRequests(const ReceiveRequests&) = delete;
  ReceiveRequests& operator=(const ReceiveRequests&) = delete;

  /// Adds the slots by which `buffers` has grown.
  void extend(const ReceiveBuffers& buffers) noexcept {
    for (auto index = static_cast<std::uint32_t>(slots_.size()); index < buffers.count(); ++index) {
      Slot& slot = slots_.emplace_back();
      slot.buffer = {reinterpret_cast<std::uintptr_t>(buffers.slot(index)), buffers.slot_size(), buffers.key(index)};
      slot.request = {.wr_id = index, .sg_list = &slot.buffer, .num_sge = 1};
      recycle(index);
    }
  }
  /// For a new queue, which has none of them.
  void recycle_all() noexcept {
    spent_ = nullptr;
    for (std::uint32_t index = 0; index < slots_.size(); ++index) recycle(index);
  }

  void recycle(std::uint32_t index) noexcept {
    ibv_recv_wr& spent = slots_[index].request;
    spent.next = std::exchange(spent_, &spent);
  }

  [[nodiscard]] bool any_spent() const noexcept { return spent_ != nullptr; }
  /// A list of those to post again.
  ibv_recv_wr* take_spent() noexcept { return std::exchange(spent_, nullptr); }

 private:
  struct Slot {
    ibv_recv_wr request;
    ibv_sge buffer;
  };

  std::vector<Slot> slots_;
  ibv_recv_wr* spent_ = nullptr;
};

}  // namespace heddle::verbs
