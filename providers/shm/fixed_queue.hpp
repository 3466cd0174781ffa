#pragma once

#include <array>
#include <cstddef>

namespace heddle::shm {

/// First in, first out, with no allocation.
template <class T, std::size_t Capacity>
class FixedQueue {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return end_ - begin_; }
  [[nodiscard]] bool empty() const noexcept { return end_ == begin_; }
  [[nodiscard]] bool full() const noexcept { return size() == Capacity; }
  T& front() noexcept { return items_[begin_ % Capacity]; }
  void push(const T& item) noexcept { items_[end_++ % Capacity] = item; }
  /// The item stays valid until the next push.
  const T& pop() noexcept { return items_[begin_++ % Capacity]; }

 private:
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::array<T, Capacity> items_{};
};

}  // namespace heddle::shm
