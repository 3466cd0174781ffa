// The bytes of a request or an answer. A short body follows the wire header within the active message's own header,
// which costs both sides less than a payload, and needs no buffer kept. A longer one is the payload.
#pragma once

#include <cstring>

#include "common/host_only.hpp"
#include "heddle/active_message.hpp"
#include "heddle/worker.hpp"
#include "rpc/failure.hpp"

namespace heddle::rpc::detail {

template <class Header>
inline constexpr std::size_t longest_short_body = max_header - sizeof(Header);

using heddle::detail::is_host_only;
using heddle::detail::may_have_device_memory;

/// Such a body is never short. The worker may be null.
HEDDLE_INLINE bool is_on_device(const Worker* worker, Bytes body) noexcept {
  return may_have_device_memory() && worker && worker->context().is_device_memory(body);
}

inline Status copy_now(const Worker& worker, MutableBytes to, Bytes from) noexcept try {
  worker.context().copy(to, from);
  return {};
} catch (...) {
  return current_failure();
}

/// Like `memcpy`, but with no function call, which would cost more than so short a copy.
HEDDLE_INLINE void copy_short(std::byte* to, Bytes from) noexcept {
  const std::size_t size = from.size();
  const auto copy_both_ends = [&](std::size_t width) {
    std::memcpy(to, from.data(), width);
    std::memcpy(to + size - width, from.data() + size - width, width);
  };
  if (size >= 16) {
    copy_both_ends(16);
    for (std::size_t done = 16; done + 16 < size; done += 16) std::memcpy(to + done, from.data() + done, 16);
  } else if (size == 0) {
    return;
  } else if (size >= 8) {
    copy_both_ends(8);
  } else if (size >= 4) {
    copy_both_ends(4);
  } else {
    copy_both_ends(1);
    to[size / 2] = from[size / 2];
  }
}

/// Puts a wire header and a short body side by side in `room`.
template <class Header>
HEDDLE_INLINE Bytes join(std::byte (&room)[max_header], const Header& header, Bytes body) noexcept {
  ::new (room) Header(header);
  copy_short(room + sizeof header, body);
  return {room, sizeof header + body.size()};
}

template <class Header>
Operation<> post(Endpoint& peer, const Header& header, Bytes body, bool is_untouchable = false) noexcept {
  if (body.size() > longest_short_body<Header> || is_untouchable)
    return peer.send_active(Header::handler, bytes_of(header), body);
  alignas(Header) std::byte room[max_header];
  return peer.send_active(Header::handler, join(room, header, body));
}

/// False, having done nothing, unless the body is short and could be sent at once. It must be host memory.
template <class Header>
HEDDLE_INLINE bool try_post(Endpoint& peer, const Header& header, Bytes body) noexcept {
  alignas(Header) std::byte room[max_header];
  return body.size() <= longest_short_body<Header> && peer.try_send_active(Header::handler, join(room, header, body));
}

/// That of a message which has arrived.
class Body {
 public:
  Body(Message& message, std::size_t header_size) noexcept
      : message_(message), short_(message.header().data() + header_size, message.header().size() - header_size) {}

  [[nodiscard]] bool is_short() const noexcept { return message_.size() == 0; }
  [[nodiscard]] Bytes short_body() const noexcept { return short_; }
  [[nodiscard]] std::size_t size() const noexcept { return is_short() ? short_.size() : message_.size(); }

  /// Takes as much as fits. For a short one there is nothing to wait for, and no operation.
  [[nodiscard]] std::optional<Operation<Received>> take(MutableBytes buffer) const noexcept {
    if (!is_short()) return message_.receive_into(buffer);
    copy_short(buffer.data(), short_.first(std::min(short_.size(), buffer.size())));
    return std::nullopt;
  }

 private:
  Message& message_;
  Bytes short_;
};

/// Null if the message is too short to have one, and then it has no `Body` either.
template <class Header>
const Header* header_of(const Message& message) noexcept {
  const Bytes bytes = message.header();
  if (bytes.size() < sizeof(Header)) return nullptr;
  if (!bytes.data()) __builtin_unreachable();
  return reinterpret_cast<const Header*>(bytes.data());
}

}  // namespace heddle::rpc::detail
