#pragma once

namespace heddle::detail {

/// A queue whose items leave at the front only, which makes it cheaper than a `List`. They have a `next_in_line`.
template <class T>
class Line {
 public:
  Line() noexcept = default;
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;

  /// Null if it is empty.
  [[nodiscard]] T* front() const noexcept { return front_; }

  void push(T& item) noexcept {
    item.next_in_line = nullptr;
    *end_ = &item;
    end_ = &item.next_in_line;
  }

  T& pop() noexcept {
    T& item = *front_;
    front_ = item.next_in_line;
    if (!front_) end_ = &front_;
    return item;
  }

 private:
  T* front_ = nullptr;
  T** end_ = &front_;
};

}  // namespace heddle::detail
