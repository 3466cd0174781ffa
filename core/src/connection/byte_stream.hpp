#pragma once

#include <sys/uio.h>

#include <memory>
#include <span>
#include <string>

#include "base/socket.hpp"
#include "base/tls.hpp"
#include "heddle/provider.h"

namespace heddle::detail {

/// The bytes of one TCP connection. The handshake uses it first, and then a provider may take it.
///
/// `write` and `read` keep the contracts of `heddle_socket`'s `send` and `receive`.
class ByteStream : public heddle_socket {
 public:
  explicit ByteStream(Socket socket) noexcept;
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;

  /// From now on the bytes pass through TLS. Throws `Error`.
  void start_tls(std::string_view secret, bool is_dialler) {
    tls_ = std::make_unique<Tls>(descriptor, secret, is_dialler);
  }
  /// Null while they are in the clear.
  [[nodiscard]] Tls* tls() const noexcept { return tls_.get(); }
  void stop_tls() noexcept { tls_.reset(); }

  std::ptrdiff_t write(std::span<const iovec> pieces) noexcept;
  std::ptrdiff_t read(std::span<const iovec> pieces) noexcept;
  /// The next reads give these first.
  void put_back(std::string bytes) noexcept { unread_ = std::move(bytes); }

 private:
  std::ptrdiff_t read_again(std::span<const iovec> pieces) noexcept;

  Socket socket_;
  std::unique_ptr<Tls> tls_;
  std::string unread_;
};

}  // namespace heddle::detail
