#include "address.hpp"

#include <arpa/inet.h>
#include <sys/random.h>

#include <cstdlib>

#include "catalog.hpp"

namespace heddle::ofi {
namespace {

constexpr uint32_t address_magic = 0x3349464f;  // "OFI3"

// The endpoint's name follows.
struct WireAddress {
  uint32_t magic;
  uint8_t is_rdm;
  uint8_t dialler;
  uint16_t name_length;
  uint32_t protocol;
  uint32_t serial;
  uint64_t secret;
  uint32_t max_message;
  uint32_t job;
};
static_assert(sizeof(WireAddress) == 32);

Failure bad_address(std::string_view why) { return {HEDDLE_CAUSE_OTHER, "the peer's ofi address {}", why}; }

std::string checked_ip_name(const std::string& name, const IpAddress& local, bool needs_port) {
  const auto peer = IpAddress::parse(name.data(), name.size());
  if (!peer) throw bad_address("is not an IP address");
  if (!peer->is_unicast() || (needs_port && peer->port() == 0)) {
    throw bad_address(fmt::format("{}, port {}, cannot be dialled", peer->text(), peer->port()));
  }
  if (peer->is_v4() != local.is_v4() || peer->is_loopback() != local.is_loopback()) {
    throw bad_address(fmt::format(
        "{} cannot be reached from ours, {}. Check ofi.device. Through a proxy or NAT, use the provider tcp",
        peer->text(), local.text()));
  }
  return peer->with_scope_of(local).bytes();
}

}  // namespace

std::optional<IpAddress> IpAddress::parse(const void* bytes, size_t length) noexcept {
  if (bytes == nullptr || (length != sizeof(sockaddr_in) && length != sizeof(sockaddr_in6))) return {};
  IpAddress address;
  std::memcpy(&address.storage_, bytes, length);
  if (address.storage_.v4.sin_family != (length == sizeof(sockaddr_in) ? AF_INET : AF_INET6)) return {};
  if (address.is_v4() || !IN6_IS_ADDR_V4MAPPED(&address.storage_.v6.sin6_addr)) return address;
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = address.storage_.v6.sin6_port};
  std::memcpy(&v4.sin_addr, &address.storage_.v6.sin6_addr.s6_addr[12], sizeof v4.sin_addr);
  address.storage_.v4 = v4;
  return address;
}

std::optional<IpAddress> IpAddress::parse(const sockaddr* address) noexcept {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return {};
  return parse(address, address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
}

bool IpAddress::is_loopback() const noexcept {
  if (is_v4()) return ntohl(storage_.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  return IN6_IS_ADDR_LOOPBACK(&storage_.v6.sin6_addr);
}

bool IpAddress::is_link_local() const noexcept { return !is_v4() && IN6_IS_ADDR_LINKLOCAL(&storage_.v6.sin6_addr); }

bool IpAddress::is_unicast() const noexcept {
  if (!is_v4())
    return !IN6_IS_ADDR_UNSPECIFIED(&storage_.v6.sin6_addr) && !IN6_IS_ADDR_MULTICAST(&storage_.v6.sin6_addr);
  const uint32_t host = ntohl(storage_.v4.sin_addr.s_addr);
  return host != INADDR_ANY && host != INADDR_BROADCAST && !IN_MULTICAST(host);
}

bool IpAddress::same_host(const IpAddress& other) const noexcept {
  if (is_v4() != other.is_v4()) return false;
  if (is_v4()) return storage_.v4.sin_addr.s_addr == other.storage_.v4.sin_addr.s_addr;
  return IN6_ARE_ADDR_EQUAL(&storage_.v6.sin6_addr, &other.storage_.v6.sin6_addr);
}

IpAddress IpAddress::without_port() const noexcept {
  IpAddress copy = *this;
  (is_v4() ? copy.storage_.v4.sin_port : copy.storage_.v6.sin6_port) = 0;
  return copy;
}

IpAddress IpAddress::with_scope_of(const IpAddress& local) const noexcept {
  IpAddress copy = *this;
  if (!is_v4()) copy.storage_.v6.sin6_scope_id = is_link_local() ? local.storage_.v6.sin6_scope_id : 0;
  return copy;
}

std::string IpAddress::bytes() const {
  return {reinterpret_cast<const char*>(&storage_), is_v4() ? sizeof(sockaddr_in) : sizeof(sockaddr_in6)};
}

std::string IpAddress::text() const {
  char text[INET6_ADDRSTRLEN] = "";
  const void* host = is_v4() ? static_cast<const void*>(&storage_.v4.sin_addr) : &storage_.v6.sin6_addr;
  ::inet_ntop(storage_.v4.sin_family, host, text, sizeof text);
  return text;
}

std::string IpAddress::text_with_port() const {
  return is_v4() ? fmt::format("{}:{}", text(), port()) : fmt::format("[{}]:{}", text(), port());
}

void assign_address(void*& address, size_t& length, std::string_view bytes) {
  void* copy = std::malloc(bytes.size());
  if (copy == nullptr) throw std::bad_alloc{};
  std::memcpy(copy, bytes.data(), bytes.size());
  std::free(std::exchange(address, copy));
  length = bytes.size();
}

heddle_address encode(const ConnectionInfo& info) {
  if (info.name.size() > HEDDLE_MAX_ADDRESS - sizeof(WireAddress)) {
    throw Failure{HEDDLE_CAUSE_LIMIT, "libfabric's address has {} bytes, and only {} fit", info.name.size(),
                  HEDDLE_MAX_ADDRESS - sizeof(WireAddress)};
  }
  const WireAddress wire{.magic = address_magic,
                         .is_rdm = info.endpoint_type == FI_EP_RDM,
                         .dialler = info.dialler,
                         .name_length = static_cast<uint16_t>(info.name.size()),
                         .protocol = info.protocol,
                         .serial = info.token.serial,
                         .secret = info.token.secret,
                         .max_message = info.max_message,
                         .job = info.job};
  heddle_address address{.length = static_cast<uint32_t>(sizeof wire + info.name.size())};
  std::memcpy(address.bytes, &wire, sizeof wire);
  info.name.copy(reinterpret_cast<char*>(address.bytes + sizeof wire), info.name.size());
  return address;
}

ConnectionInfo decode(const heddle_address& address, const ConnectionInfo& ours,
                      const std::optional<IpAddress>& local) {
  WireAddress wire{};
  std::memcpy(&wire, address.bytes, sizeof wire);
  if (address.length > HEDDLE_MAX_ADDRESS || address.length != sizeof wire + wire.name_length ||
      wire.magic != address_magic || wire.is_rdm > 1 || wire.dialler != (ours.dialler ? 0 : 1)) {
    throw bad_address("is malformed, or comes from an incompatible version of Heddle");
  }
  ConnectionInfo peer{.endpoint_type = wire.is_rdm != 0 ? FI_EP_RDM : FI_EP_MSG,
                      .protocol = wire.protocol,
                      .dialler = !ours.dialler,
                      .token = {wire.secret, wire.serial},
                      .max_message = wire.max_message,
                      .job = wire.job,
                      .name = {reinterpret_cast<const char*>(address.bytes + sizeof wire), wire.name_length}};
  if (peer.endpoint_type != ours.endpoint_type) {
    throw Failure{
        HEDDLE_CAUSE_SETTING,
        "the peer uses {} endpoints and we use {} endpoints. Set ofi.endpoint to the same value on both sides",
        name_of(peer.endpoint_type), name_of(ours.endpoint_type)};
  }
  const bool is_rdm = ours.endpoint_type == FI_EP_RDM;
  // tcp's RDM endpoints changed their protocol in libfabric 1.18. Its connected ones kept theirs.
  if (is_rdm && peer.protocol != ours.protocol) {
    throw Failure{HEDDLE_CAUSE_SETTING,
                  "the peer's rdm endpoints speak libfabric protocol {} and ours speak {}. Use the same version of "
                  "libfabric on both sides, or set ofi.endpoint = \"msg\"",
                  peer.protocol, ours.protocol};
  }
  if (peer.job != ours.job) {
    throw Failure{HEDDLE_CAUSE_SETTING,
                  "the peer's psm3 UUID differs from ours, as it does by default for another user. Set FI_PSM3_UUID to "
                  "the same value on both sides"};
  }
  if (local) {
    peer.name = checked_ip_name(peer.name, *local, is_rdm || ours.dialler);
  } else if (peer.name.size() != ours.name.size()) {
    // libfabric takes no length with an address, and would read past a short one.
    throw bad_address(fmt::format("has {} bytes where this fabric's have {}", peer.name.size(), ours.name.size()));
  }
  return peer;
}

uint64_t random_bits() {
  uint64_t bits = 0;
  if (::getentropy(&bits, sizeof bits) != 0) throw Failure{HEDDLE_CAUSE_OTHER, "getentropy: {}", fi_strerror(errno)};
  return bits;
}

}  // namespace heddle::ofi
