#include "connection/byte_stream.hpp"

#include <cerrno>

namespace heddle::detail {
namespace {

ByteStream& stream_of(heddle_socket* socket) noexcept { return static_cast<ByteStream&>(*socket); }

msghdr message_of(std::span<const iovec> pieces) noexcept {
  return {.msg_iov = const_cast<iovec*>(pieces.data()), .msg_iovlen = pieces.size()};
}

}  // namespace

ByteStream::ByteStream(Socket socket) noexcept
    : heddle_socket{.size = sizeof(heddle_socket), .descriptor = socket.get()}, socket_(std::move(socket)) {
  send = [](heddle_socket* self, const iovec* pieces, std::size_t count) {
    return stream_of(self).write({pieces, count});
  };
  receive = [](heddle_socket* self, const iovec* pieces, std::size_t count) {
    return stream_of(self).read({pieces, count});
  };
  close = [](heddle_socket* self) { delete &stream_of(self); };
}

// The kernel takes one piece faster than a list of one.

std::ptrdiff_t ByteStream::write(std::span<const iovec> pieces) noexcept {
  if (tls_) return tls_->write(pieces);
  const msghdr message = message_of(pieces);
  const ssize_t count = pieces.size() == 1 ? ::send(descriptor, pieces[0].iov_base, pieces[0].iov_len, MSG_NOSIGNAL)
                                           : ::sendmsg(descriptor, &message, MSG_NOSIGNAL);
  return count < 0 ? -errno : count;
}

std::ptrdiff_t ByteStream::read(std::span<const iovec> pieces) noexcept {
  if (!unread_.empty()) [[unlikely]]
    return read_again(pieces);
  if (tls_) return tls_->read(pieces);
  msghdr message = message_of(pieces);
  const ssize_t count = pieces.size() == 1 ? ::recv(descriptor, pieces[0].iov_base, pieces[0].iov_len, 0)
                                           : ::recvmsg(descriptor, &message, 0);
  return count < 0 ? -errno : count;
}

std::ptrdiff_t ByteStream::read_again(std::span<const iovec> pieces) noexcept {
  std::size_t count = 0;
  for (const iovec& piece : pieces) count += unread_.copy(static_cast<char*>(piece.iov_base), piece.iov_len, count);
  unread_.erase(0, count);
  unread_.shrink_to_fit();
  return static_cast<std::ptrdiff_t>(count);
}

}  // namespace heddle::detail
