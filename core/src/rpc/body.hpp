// The bytes of a request or an answer. A short body follows the wire header within the active message's own header,
// which costs both sides less than a payload, and needs no buffer kept. A longer one is the payload.
#pragma once

#include <cstring>

#include "heddle/active_message.hpp"

namespace heddle::rpc::detail {

template <class Header>
inline constexpr std::size_t longest_short_body = max_header - sizeof(Header);

/// Like `memcpy`, but with no function call, which would cost more than so short a copy.
HEDDLE_INLINE void copy_short(std::byte* to, Bytes from) noexcept {
  const std::size_t size = from.size();
  const auto copy_both_ends = [&](std::size_t width) {
    std::memcpy(to, from.data(), width);
    std::memcpy(to + size - width, from.data() + size - width, width);
  };
  if (size == 0) return;
  if (size >= 16) {
    copy_both_ends(16);
    for (std::size_t done = 16; done + 16 < size; done += 16) std::memcpy(to + done, from.data() + done, 16);
  } else if (size >= 8) {
    copy_both_ends(8);
  } else if (size >= 4) {
    copy_both_ends(4);
  } else {
    copy_both_ends(1);
    to[size / 2] = from[size / 2];
  }
}

template <class Header>
HEDDLE_INLINE Operation<> post_short(Endpoint& peer, const Header& header, Bytes body) noexcept {
  struct {
    Header header;
    std::byte body[longest_short_body<Header>];
  } joined;
  joined.header = header;
  copy_short(joined.body, body);
  return peer.send_active(Header::handler, Bytes(bytes_of(joined)).first(sizeof header + body.size()));
}

template <class Header>
Operation<> post(Endpoint& peer, const Header& header, Bytes body) noexcept {
  if (body.size() <= longest_short_body<Header>) return post_short(peer, header, body);
  return peer.send_active(Header::handler, bytes_of(header), body);
}

/// A message that has arrived, as its wire header and its body.
template <class Header>
class Arrival {
 public:
  explicit Arrival(Message& message) noexcept
      : message_(message), start_(message.header().data()), short_size_(message.header().size() - sizeof(Header)) {}

  /// Nothing else may be called unless it is.
  [[nodiscard]] bool is_well_formed() const noexcept { return short_size_ <= longest_short_body<Header>; }
  [[nodiscard]] const Header& header() const noexcept { return *reinterpret_cast<const Header*>(start_); }

  [[nodiscard]] bool is_short() const noexcept { return message_.size() == 0; }
  [[nodiscard]] Bytes short_body() const noexcept { return {start_ + sizeof(Header), short_size_}; }
  [[nodiscard]] std::size_t size() const noexcept { return is_short() ? short_size_ : message_.size(); }

  /// Takes as much of the body as fits. For a short one there is nothing to wait for, and no operation.
  std::optional<Operation<Received>> take(MutableBytes buffer) const noexcept {
    if (!is_short()) return message_.receive_into(buffer);
    copy_short(buffer.data(), short_body().first(std::min(short_size_, buffer.size())));
    return std::nullopt;
  }

 private:
  Message& message_;
  const std::byte* start_;
  std::size_t short_size_;
};

}  // namespace heddle::rpc::detail
