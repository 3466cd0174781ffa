#pragma once

#include <sys/random.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <system_error>

namespace heddle {

/// Words that no peer can guess, from the kernel, many to a system call.
class RandomWords {
 public:
  /// Throws `std::system_error`.
  std::uint64_t next() {
    if (left_ == 0) [[unlikely]]
      refill();
    return words_[--left_];
  }

 private:
  [[gnu::noinline]] void refill() {
    // A signal can cut this short, but not to less than 256 bytes.
    const ssize_t length = ::getrandom(words_.data(), sizeof words_, 0);
    if (length < 0) throw std::system_error(errno, std::system_category(), "cannot draw a key");
    left_ = static_cast<std::size_t>(length) / sizeof words_.front();
  }

  std::size_t left_ = 0;
  std::array<std::uint64_t, 512> words_{};
};

}  // namespace heddle
