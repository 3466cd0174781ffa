// The pinned slots behind a receive queue.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "device.hpp"
#include "unforked_pages.hpp"

namespace heddle::verbs {

class ReceiveBuffers {
 public:
  /// Pins `count` slots, and leaves addresses for `capacity` in all. A slot is read only after its completion, so
  /// relaxed ordering is safe. Throws `Failure`.
  ReceiveBuffers(const Device& device, std::uint32_t count, std::uint32_t capacity, std::uint32_t slot_size,
                 bool is_relaxed);

  /// Pins more, so that there are `count`. Throws `Failure`, and then has as many as before.
  void grow(const Device& device, std::uint32_t count);

  [[nodiscard]] std::byte* slot(std::uint32_t index) const noexcept { return pages_.data() + index * stride_; }
  [[nodiscard]] std::uint32_t count() const noexcept { return parts_.empty() ? 0 : parts_.back().end; }
  [[nodiscard]] std::uint32_t capacity() const noexcept { return pages_.bytes().size() / stride_; }
  [[nodiscard]] std::uint32_t slot_size() const noexcept { return slot_size_; }
  [[nodiscard]] std::uint32_t key(std::uint32_t index) const noexcept;

 private:
  /// The slots that were pinned together.
  struct Part {
    std::uint32_t end;
    Handle<ibv_mr> region;
  };

  std::uint32_t access_;
  std::uint32_t slot_size_;
  std::size_t stride_;
  UnforkedPages pages_;
  std::vector<Part> parts_;
};

}  // namespace heddle::verbs
