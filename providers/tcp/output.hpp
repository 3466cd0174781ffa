#pragma once

#include "item.hpp"

namespace heddle::tcp {

/// The frames that wait for a socket, in order. They are written from where they are, many in a system call.
class Output {
 public:
  [[nodiscard]] bool has_several() const noexcept { return !queue_.empty() && &queue_.front() != &queue_.back(); }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] Items& queue() noexcept { return queue_; }

  void add(Item& item) noexcept {
    queue_.push_back(item);
    bytes_ += item.size();
  }

  /// Writes until nothing is left or the socket is full, and moves each item that has gone to `written`. Returns the
  /// errno of a failure, or 0.
  int write(heddle_socket& socket, Items& written) noexcept;

  /// For the end of a connection: moves all items to `others`, and leaves in their place a copy of what should still
  /// be sent. False if there is no memory for it.
  bool keep_last_words(ItemPool& pool, Items& others) noexcept;

 private:
  void consume(std::size_t count, Items& written) noexcept;

  Items queue_;
  std::size_t bytes_ = 0;
};

}  // namespace heddle::tcp
