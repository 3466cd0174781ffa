#pragma once

#include <cstdint>
#include <vector>

namespace heddle::rpc::detail {

/// Finds what belongs to a method by the method's id, which is already a hash. It owns nothing.
template <class T>
class MethodTable {
 public:
  [[nodiscard]] T* find(std::uint64_t id) const noexcept {
    for (std::size_t place = id;; ++place) {
      const Slot& slot = slots_[place & mask_];
      if (slot.id == id || !slot.value) return slot.value;
    }
  }

  /// The id must be new. If this throws, nothing has changed.
  void insert(std::uint64_t id, T& value) {
    if (2 * (size_ + 1) > slots_.size()) {
      const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
      mask_ = slots_.size() - 1;
      for (const Slot& slot : old) {
        if (slot.value) put(slot);
      }
    }
    put({id, &value});
    ++size_;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }

 private:
  struct Slot {
    std::uint64_t id = 0;
    T* value = nullptr;
  };

  void put(const Slot& slot) noexcept {
    std::size_t place = slot.id;
    while (slots_[place & mask_].value) ++place;
    slots_[place & mask_] = slot;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(8);
  std::size_t mask_ = slots_.size() - 1;
  std::size_t size_ = 0;
};

}  // namespace heddle::rpc::detail
