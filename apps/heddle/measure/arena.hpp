#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "heddle/context.hpp"
#include "heddle/message.hpp"
#include "measure/layout.hpp"

namespace heddle::app {

/// The buffers of a `Layout`.
class Arena {
 public:
  /// What lasting buffers are filled with.
  static constexpr std::uint8_t first_byte = 0x5a;

  Arena() = default;
  /// Touches every page that lasts, so that no fault on one falls into a measurement. `gpu` is for device buffers.
  Arena(const Context& context, const Layout& layout, std::uint64_t largest_size, int gpu);

  /// The buffer for a slot's next transfer. If buffers are fresh, its last transfer must have ended.
  MutableBytes take(std::uint64_t index, std::uint64_t size) {
    if (walks_) return walk(size);
    if (!fresh_.empty()) map_afresh(index, size);
    return slot(index, size);
  }
  /// The buffer that `take` last gave, unless it walks. If buffers are not fresh, it need not have been called.
  [[nodiscard]] MutableBytes slot(std::uint64_t index, std::uint64_t size) const {
    return {fresh_.empty() ? lasting_.data() + offset_of(index, size) : fresh_[index].get(), size};
  }
  /// Unmaps the slot's buffer if it is fresh. Its transfer must have ended.
  void release(std::uint64_t index) {
    if (!fresh_.empty()) fresh_[index].reset();
  }

  /// Every slot, unless buffers are fresh.
  [[nodiscard]] MutableBytes bytes() const { return lasting_; }

 private:
  struct Unmap {
    std::size_t length;
    void operator()(std::byte* memory) const noexcept;
  };
  using Mapping = std::unique_ptr<std::byte, Unmap>;

  static Mapping map(std::size_t length);
  void map_afresh(std::uint64_t index, std::uint64_t size);
  MutableBytes walk(std::uint64_t size) {
    if (walked_ + size > lasting_.size()) walked_ = 0;
    return lasting_.subspan(std::exchange(walked_, walked_ + offset_of(1, size)), size);
  }

  Mapping mapped_{nullptr, Unmap{0}};
  Memory pooled_;
  MutableBytes lasting_;  // one of those two
  std::vector<Mapping> fresh_;
  bool walks_ = false;
  std::uint64_t walked_ = 0;
};

}  // namespace heddle::app
