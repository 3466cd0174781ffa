// File descriptors. Numbers 0 to 2 belong to the host program, which may close or redirect them at any time.
#pragma once

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace heddle {

/// Gives each of 0 to 2 that is closed a placeholder, so that no later descriptor takes its number. Reading or writing
/// a placeholder fails, it closes on exec, and the program may close or replace it. Async-signal-safe, and keeps errno.
inline void reserve_standard_descriptors() noexcept {
  const int saved = errno;
  // The kernel gives the lowest free number, so this never replaces what another thread has just opened. An epoll set
  // can be neither read nor written, and unlike /dev/null it is there in a chroot.
  for (int tries = 0; tries <= STDERR_FILENO; ++tries) {
    const int placeholder = ::epoll_create1(EPOLL_CLOEXEC);
    if (placeholder > STDERR_FILENO) ::close(placeholder);
    if (placeholder < 0 || placeholder >= STDERR_FILENO) break;
  }
  errno = saved;
}

/// Owns a file descriptor, or none if it is negative.
class Descriptor {
 public:
  constexpr Descriptor() noexcept = default;
  /// Moves a descriptor numbered 0 to 2 to a higher number, so use only `get` from now on.
  explicit Descriptor(int fd) noexcept : fd_(fd) {
    if (fd >= 0 && fd <= STDERR_FILENO) leave_standard_number();
  }
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  /// For a descriptor whose number other code knows, and which must therefore not move.
  static Descriptor keeping_number(int fd) noexcept {
    Descriptor owner;
    owner.fd_ = fd;
    return owner;
  }
  /// One that only takes a place. Empty if there is none left.
  static Descriptor any() noexcept { return Descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)); }

  [[nodiscard]] int get() const noexcept { return fd_; }
  /// The caller must close it.
  [[nodiscard]] int release() noexcept { return std::exchange(fd_, -1); }
  explicit operator bool() const noexcept { return fd_ >= 0; }

 private:
  /// The program has closed that stream, and may yet print to it or redirect it.
  [[gnu::cold]] void leave_standard_number() noexcept {
    const int moved = ::fcntl(fd_, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (moved >= 0) ::close(std::exchange(fd_, moved));
    reserve_standard_descriptors();
  }

  int fd_ = -1;
};

}  // namespace heddle
