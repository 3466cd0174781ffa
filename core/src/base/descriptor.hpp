#pragma once

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <utility>

#include "base/standard_streams.hpp"

namespace heddle::detail {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() noexcept = default;
  /// It may get another number, so use only `get` from now on.
  explicit Descriptor(int fd) noexcept : fd_(fd) {
    if (fd >= 0 && fd <= STDERR_FILENO) leave_standard_number();
  }
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  /// One that only takes a place. Empty if there is none left.
  static Descriptor any() noexcept { return Descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)); }

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }

 private:
  /// The program has closed that stream, and may yet print to it or redirect it.
  void leave_standard_number() noexcept {
    const int moved = ::fcntl(fd_, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (moved >= 0) ::close(std::exchange(fd_, moved));
    reserve_standard_descriptors();
  }

  int fd_ = -1;
};

}  // namespace heddle::detail
