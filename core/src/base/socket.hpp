#pragma once

#include <sys/socket.h>

#include <utility>

#include "common/descriptor.hpp"

namespace heddle::detail {

/// A non-blocking TCP socket that only this process has. It closes on exec, and a forked child gets a dud in its place:
/// otherwise a peer would not see it end when we die.
class Socket {
 public:
  Socket() noexcept = default;
  Socket(Socket&& other) noexcept = default;
  Socket& operator=(Socket other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  /// Throws `Error`.
  static Socket open(int family);
  /// Empty if that fails, and then `error` is the errno.
  [[nodiscard]] Socket accept(sockaddr_storage& peer, int& error) const;

  [[nodiscard]] int get() const noexcept { return descriptor_.get(); }
  explicit operator bool() const noexcept { return static_cast<bool>(descriptor_); }

 private:
  template <class Create>
  static Socket make(Create create, int& error);

  Descriptor descriptor_;
};

}  // namespace heddle::detail
