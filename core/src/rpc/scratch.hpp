#pragma once

#include <memory>
#include <new>

namespace heddle::rpc::detail {

/// Memory for one call after another. It is kept between them while it is small.
class Scratch {
 public:
  static constexpr std::size_t most_kept = 4096 + 512;  ///< A page, and a header of the user's.

  [[nodiscard]] std::byte* data() const noexcept { return data_.get(); }

  /// False if memory has run out. The contents are lost.
  [[nodiscard]] bool reserve(std::size_t size) noexcept { return size <= capacity_ || grow(size); }

  void trim() noexcept {
    if (capacity_ > most_kept) [[unlikely]]
      *this = {};
  }

 private:
  [[gnu::noinline]] bool grow(std::size_t size) noexcept {
    data_.reset(new (std::nothrow) std::byte[size]);
    capacity_ = data_ ? size : 0;
    return data_ != nullptr;
  }

  std::unique_ptr<std::byte[]> data_;
  std::size_t capacity_ = 0;
};

}  // namespace heddle::rpc::detail
