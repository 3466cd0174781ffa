#pragma once

#include <utility>

namespace heddle::detail {

/// A queue whose items leave at the front only, which makes it cheaper than a `List`. They have a `next_in_line`.
template <class T>
class Line {
 public:
  /// Null if it is empty.
  [[nodiscard]] T* front() const noexcept { return front_; }

  void push(T& item) noexcept {
    item.next_in_line = nullptr;
    if (front_) [[unlikely]] {
      back_->next_in_line = &item;
    } else {
      front_ = &item;
    }
    back_ = &item;
  }

  T& pop() noexcept { return *std::exchange(front_, front_->next_in_line); }

 private:
  T* front_ = nullptr;
  T* back_ = nullptr;  ///< Stale while it is empty.
};

}  // namespace heddle::detail
