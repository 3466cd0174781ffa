// The pinned slots behind a receive queue.
#pragma once

#include <cstddef>
#include <cstdint>

#include "pinned_pages.hpp"

namespace heddle::verbs {

class ReceiveBuffers {
 public:
  /// Throws `Failure`.
  ReceiveBuffers(const Device& device, std::uint32_t count, std::uint32_t slot_size);

  [[nodiscard]] std::byte* slot(std::uint32_t index) const noexcept { return pages_.data() + index * stride_; }
  [[nodiscard]] std::uint32_t count() const noexcept { return count_; }
  [[nodiscard]] std::uint32_t slot_size() const noexcept { return slot_size_; }
  [[nodiscard]] std::uint32_t key() const noexcept { return pages_.local_key(); }

 private:
  std::uint32_t count_;
  std::uint32_t slot_size_;
  std::size_t stride_;
  PinnedPages pages_;
};

}  // namespace heddle::verbs
