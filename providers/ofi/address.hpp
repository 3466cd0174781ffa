// What peers tell each other: connection addresses, and the envelope in front of each message.
#pragma once

#include <netinet/in.h>

#include <cstring>
#include <optional>
#include <span>
#include <string>

#include "fabric.hpp"

namespace heddle::ofi {

class IpAddress {
 public:
  // Empty unless the bytes are a whole IPv4 or IPv6 socket address. An IPv4-mapped address becomes IPv4.
  static std::optional<IpAddress> parse(const void* bytes, size_t length) noexcept;
  static std::optional<IpAddress> parse(const sockaddr* address) noexcept;

  bool is_v4() const noexcept { return storage_.v4.sin_family == AF_INET; }
  bool is_loopback() const noexcept;
  bool is_link_local() const noexcept;
  bool is_unicast() const noexcept;
  bool same_host(const IpAddress& other) const noexcept;
  uint16_t port() const noexcept { return ntohs(is_v4() ? storage_.v4.sin_port : storage_.v6.sin6_port); }

  IpAddress without_port() const noexcept;
  // An interface number means something only on the host that gave it.
  IpAddress with_scope_of(const IpAddress& local) const noexcept;

  std::string bytes() const;
  std::string text() const;
  std::string text_with_port() const;

 private:
  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
  } storage_{};
};

// Replaces an address of a fi_info, which libfabric frees with free().
void assign_address(void*& address, size_t& length, std::string_view bytes);

// Names one end of one connection. The serial is not reused, and the secret keeps strangers out.
struct Token {
  uint64_t secret;
  uint32_t serial;
};

// Precedes every message, and is the data of a connection request.
struct Envelope {
  uint64_t secret;  // the receiver's token
  uint32_t serial;
  uint16_t sequence;
  uint16_t packed;  // how many messages follow, if this is a pack; otherwise 0
};
static_assert(sizeof(Envelope) == HEDDLE_SEND_HEADROOM);

// Precedes each message in a pack.
using PackedLength = uint32_t;

template <typename Value>
Value load(const std::byte* unaligned) noexcept {
  Value value;
  std::memcpy(&value, unaligned, sizeof value);
  return value;
}

// One end of a connection, as its heddle_address describes it.
struct ConnectionInfo {
  fi_ep_type endpoint_type;
  uint32_t protocol;  // FI_PROTO_*
  bool dialler;
  Token token;
  uint32_t max_message;
  uint32_t job;      // only peers with the same can talk; 0 where the fabric has no such notion
  std::string name;  // libfabric's address of the endpoint
};

heddle_address encode(const ConnectionInfo& info);
// Throws unless `address` describes a peer that `ours` can talk to. `local` is our address, where names are IP.
ConnectionInfo decode(const heddle_address& address, const ConnectionInfo& ours, const std::optional<IpAddress>& local);

uint64_t random_bits();

}  // namespace heddle::ofi
