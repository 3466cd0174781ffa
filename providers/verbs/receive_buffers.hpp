// The pinned slots behind a shared receive queue.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "device.hpp"

namespace heddle::verbs {

class ReceiveBuffers {
 public:
  /// Throws `Failure`.
  ReceiveBuffers(const Device& device, std::uint32_t count, std::uint32_t slot_size);

  [[nodiscard]] std::byte* slot(std::uint32_t index) const noexcept { return memory_.get() + index * stride_; }
  [[nodiscard]] std::uint32_t count() const noexcept { return count_; }
  [[nodiscard]] std::uint32_t slot_size() const noexcept { return slot_size_; }
  [[nodiscard]] std::uint32_t key() const noexcept { return region_->lkey; }

 private:
  struct Unmapper {
    std::size_t length;
    void operator()(std::byte* memory) const noexcept;
  };

  std::uint32_t count_;
  std::uint32_t slot_size_;
  std::size_t stride_;
  std::unique_ptr<std::byte, Unmapper> memory_;
  Handle<ibv_mr> region_;
};

}  // namespace heddle::verbs
